#pragma once

#include "tests/gpusim/ptx/lexer.h"
#include "tests/gpusim/ptx/program.h"
#include "tests/gpusim/ptx/symbols.h"

namespace argand::gpusim {

// Parses and decodes the braces that hold `function`'s code.
void ParseBody(Lexer& lexer, Symbols& symbols, const Program& program, Function& function);

}  // namespace argand::gpusim
