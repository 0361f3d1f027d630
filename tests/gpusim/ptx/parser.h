// PTX text to a Program. Whatever the interpreter cannot run is refused here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "tests/gpusim/ptx/program.h"

namespace argand::gpusim {

// Places a .global or .const variable with the given contents, and returns its address.
using GlobalAllocator = std::function<uint64_t(std::span<const std::byte>)>;

Program ParsePtx(std::string_view text, const GlobalAllocator& allocate);

}  // namespace argand::gpusim
