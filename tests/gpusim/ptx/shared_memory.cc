#include "tests/gpusim/ptx/shared_memory.h"

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

SharedMemory::SharedMemory(const Program& program, const Function& kernel, uint64_t dynamic_bytes)
    : program_(program) {
  for (const int slot : kernel.shared) {
    const Variable& variable = program.variables[slot];
    const uint64_t size = variable.kind == Variable::kShared ? variable.size : dynamic_bytes;
    slots_.resize(slot + 1);
    slots_[slot] = {std::vector<std::byte>(size), std::vector<Tags>(size)};
  }
}

std::byte* SharedMemory::Touch(Use use, int lane, uint64_t address, uint64_t size) {
  const uint64_t slot = address >> Variable::kSlotBits;
  if (slot >= slots_.size() || !program_.variables[slot].IsShared()) {
    Violate(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access of shared memory by lane ", lane);
  }
  const Variable& variable = program_.variables[slot];
  Storage& storage = slots_[slot];
  const int64_t offset = address - variable.address;
  const auto fail = [&](CUresult code, const char* what) {
    Violate(code, what, " in shared memory: lane ", lane, "'s ", UseName(use), " at offset ",
            offset, " of the ", storage.data.size(), "-byte ", variable.name);
  };
  if (offset < 0 || offset + size > storage.data.size()) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access");
  }
  const uint64_t self = turn_ + 2 * lane;
  for (uint64_t i = offset; i < offset + size; ++i) {
    auto& [writer, reader] = storage.tags[i];
    if (use != Use::kWrite && writer < block_) fail(CUDA_ERROR_LAUNCH_FAILED, "uninitialised read");
    const bool other_writer = Concurrent(writer, self) && writer != self + 1;
    const bool other_reader = Concurrent(reader, self);
    if ((other_writer && (use != Use::kAtomic || writer % 2 == 0)) ||
        (other_reader && use != Use::kRead)) {
      fail(CUDA_ERROR_LAUNCH_FAILED, "race between threads with no barrier");
    }
    if (use == Use::kRead) {
      reader = other_reader ? reader | 1 : self;
    } else if (!other_writer && writer != self) {
      writer = use == Use::kAtomic ? self + 1 : self;
    }
  }
  return storage.data.data() + offset;
}

}  // namespace argand::gpusim
