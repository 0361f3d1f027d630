#include "tests/gpusim/core/accessor.h"

#include <utility>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

Accessor::Accessor(Memory& memory, Tag& last_tag, int device)
    : memory_(memory), last_tag_(last_tag), device_(device) {
  BeginBlock();
  BeginWarp();
  turn_.work = turn_.self;
}

void Accessor::BeginWarp() {
  turn_.self = last_tag_ += 2;
  if (last_tag_ == 0) Violate(CUDA_ERROR_NOT_SUPPORTED, "a process can run only 2^31 warps");
}

// Branch-free, so that the loops vectorise. A concurrent tag is kept: whatever could race with this
// turn later could race with that one too.
template <Use kUse>
void Accessor::Record(uint64_t offset, uint64_t size) {
  const Turn turn = turn_;
  Tag* __restrict writers = current_->writers + offset;
  Tag* __restrict readers = current_->readers + offset;
  const bool needs_writer = kUse != Use::kWrite && current_->kind != Allocation::kPinned;
  Tag bad = 0;
  Tag first_touch = kUse == Use::kAtomic;
  for (uint64_t i = 0; i < size; ++i) {
    const Tag writer = writers[i];
    const Tag reader = readers[i];
    const bool races = turn.Concurrent(writer);
    bad |= needs_writer & (writer == 0);
    if constexpr (kUse == Use::kRead) {
      bad |= races;
      first_touch |= reader < turn.work;
      readers[i] = turn.Concurrent(reader) ? reader : turn.self;
    } else if constexpr (kUse == Use::kWrite) {
      bad |= races | turn.Concurrent(reader);
      first_touch |= (writer < turn.work) | (writer & 1);
      writers[i] = races ? writer : turn.self;
    } else {
      bad |= (races & ~writer & 1) | turn.Concurrent(reader);
      writers[i] = races || writer == turn.self || writer == 0 ? writer : turn.self + 1;
    }
  }
  if (bad != 0) Report(kUse, offset, size);
  if (first_touch != 0) footprint_.Add(kUse, current_->address + offset, size);
}

void Accessor::Report(Use use, uint64_t offset, uint64_t size) const {
  for (uint64_t i = offset; i < offset + size; ++i) {
    const Tag writer = current_->writers[i];
    const Tag reader = current_->readers[i];
    const bool with_writer = turn_.Concurrent(writer) && (use != Use::kAtomic || writer % 2 == 0);
    if (with_writer || (use != Use::kRead && turn_.Concurrent(reader))) {
      Violate(CUDA_ERROR_LAUNCH_FAILED, "race between ",
              turn_.InOtherBlock(with_writer ? writer : reader) ? "blocks" : "warps of a block",
              ": this ", UseName(use), " meets another's ", with_writer ? "write" : "read", " at ",
              current_->Describe(current_->address + i));
    }
  }
  while (current_->writers[offset] != 0) ++offset;
  Violate(CUDA_ERROR_LAUNCH_FAILED, "read of uninitialised memory at ",
          current_->Describe(current_->address + offset));
}

std::byte* Accessor::Touch(Use use, uint64_t address, uint64_t size) {
  if (current_ == nullptr || address < current_->address || size > current_->size ||
      address - current_->address > current_->size - size) {
    current_ = &memory_.Resolve(device_, address, size);
  }
  const uint64_t offset = address - current_->address;
  if (use == Use::kRead) Record<Use::kRead>(offset, size);
  if (use == Use::kWrite) Record<Use::kWrite>(offset, size);
  if (use == Use::kAtomic) Record<Use::kAtomic>(offset, size);
  return current_->data + offset;
}

std::byte* Accessor::Clobber(uint64_t address, uint64_t size) {
  Allocation& allocation = memory_.Resolve(device_, address, size);
  allocation.Forget(address - allocation.address, size);
  footprint_.Add(Use::kWrite, address, size);
  return allocation.data + (address - allocation.address);
}

Footprint Accessor::TakeFootprint() {
  footprint_.Normalize();
  return std::move(footprint_);
}

}  // namespace argand::gpusim
