// How much memory an entry point takes, and what for, in words.
#pragma once

#include <string>

#include "runtime/artifact/schema_generated.h"

namespace argand {

// "512 B", "1.5 KiB", "3.0 TiB". A double has room for any sum of sizes.
std::string FormatBytes(double bytes);

// "9.0 MiB: 4.0 MiB of arena, 3.0 MiB of state, ...", and then a line for each of the largest
// tensors, with no newline at the end.
std::string DescribeMemory(const schema::ProgramT& program, const schema::EntryT& entry);

}  // namespace argand
