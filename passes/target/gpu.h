// What all the GPUs of `Target` have in common, for passes and schedules alike.
#pragma once

#include <cstdint>

namespace argand::passes {

// Blocks have one size, so that any sections can share a launch.
inline constexpr int64_t kBlockThreads = 256;
inline constexpr int64_t kWarpThreads = 32;
// The least that memory moves.
inline constexpr int64_t kSectorBytes = 32;
// What a multiprocessor's first-level cache can be counted on to keep.
inline constexpr int64_t kCacheBytes = 128 << 10;
// The shared memory that a schedule plans with. Six such blocks fit a multiprocessor of an H100.
inline constexpr int64_t kSharedBytes = 34 << 10;

}  // namespace argand::passes
