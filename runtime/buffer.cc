#include "runtime/buffer.h"

#include "absl/strings/str_join.h"

#include "support/status.h"

namespace argand {

Buffer::Buffer(Backend& backend, BufferSignature signature, std::optional<InitialValue> initial)
    : backend_(backend), signature_(std::move(signature)), initial_(std::move(initial)) {}

Buffer::~Buffer() {
  if (borrowed_) backend_.Synchronize().IgnoreError();
}

std::string Buffer::label() const {
  return absl::StrCat(NameOf(signature_.role), " '", signature_.name, "'");
}

absl::Status Buffer::CheckType(DType dtype, const Shape& shape) const {
  if (dtype == signature_.dtype && shape == signature_.shape) return absl::OkStatus();
  return InvalidArgument(label(), " is ", signature_.type_name(), ", but was given ",
                         TypeName(dtype, shape));
}

absl::Status Buffer::CheckHasValue() const {
  if (given_ || initial_ || signature_.role == BufferRole::kOutput || signature_.bytes() == 0) {
    return absl::OkStatus();
  }
  const char* excuse = signature_.role == BufferRole::kState ? "has no initial value and " : "";
  return absl::FailedPreconditionError(
      absl::StrCat(label(), " (", signature_.type_name(), ") ", excuse, "was never given a value"));
}

absl::Status Buffer::Materialise() {
  if (!borrowed_ && !memory_) {
    absl::StatusOr<Memory> memory = backend_.Allocate(signature_.bytes());
    ARGAND_RETURN_IF_ERROR(WithContext(memory.status(), label()));
    memory_ = *std::move(memory);
  }
  if (initial_) {
    ARGAND_RETURN_IF_ERROR(WriteRepeated(initial_->bytes));
    initial_.reset();
    given_ = true;
  }
  return absl::OkStatus();
}

absl::Status Buffer::WriteRepeated(std::span<const std::byte> pattern) {
  const size_t total = signature_.bytes();
  if (pattern.size() == total) return backend_.Write(memory_.get(), pattern);

  // A multiple of every element's size.
  constexpr size_t kBlockBytes = 1 << 16;
  std::vector<std::byte> block(std::min(total, kBlockBytes));
  for (size_t i = 0; i < block.size(); ++i) block[i] = pattern[i % pattern.size()];
  for (size_t done = 0; done < total; done += block.size()) {
    ARGAND_RETURN_IF_ERROR(backend_.Write(static_cast<std::byte*>(memory_.get()) + done,
                                          {block.data(), std::min(block.size(), total - done)}));
  }
  return absl::OkStatus();
}

absl::Status Buffer::Write(const Array& value) {
  ARGAND_RETURN_IF_ERROR(CheckType(value.dtype(), value.shape()));
  initial_.reset();
  ARGAND_RETURN_IF_ERROR(Materialise());
  ARGAND_RETURN_IF_ERROR(backend_.Write(memory_.get(), value.bytes()));
  given_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Array> Buffer::Read() {
  ARGAND_RETURN_IF_ERROR(CheckHasValue());
  ARGAND_RETURN_IF_ERROR(Materialise());
  Array value(signature_.dtype, signature_.shape);
  ARGAND_RETURN_IF_ERROR(backend_.Read(value.bytes(), memory_.get()));
  return value;
}

absl::Status Buffer::CopyFrom(const BorrowedBuffer& source) {
  ARGAND_RETURN_IF_ERROR(CheckType(source.dtype, source.shape));
  initial_.reset();
  ARGAND_RETURN_IF_ERROR(Materialise());
  ARGAND_RETURN_IF_ERROR(backend_.Copy(memory_.get(), source.data, signature_.bytes()));
  given_ = true;
  return absl::OkStatus();
}

absl::Status Buffer::CopyTo(const BorrowedBuffer& destination) {
  ARGAND_RETURN_IF_ERROR(CheckType(destination.dtype, destination.shape));
  ARGAND_RETURN_IF_ERROR(Materialise());
  return backend_.Copy(destination.data, memory_.get(), signature_.bytes());
}

absl::Status Buffer::Borrow(const BorrowedBuffer& memory) {
  ARGAND_RETURN_IF_ERROR(CheckType(memory.dtype, memory.shape));
  if (signature_.bytes() > 0) {
    if (memory.data == nullptr) return InvalidArgument(label(), " was given a null pointer");
    const absl::Status usable = backend_.CheckBorrowed(memory.data, memory.dtype);
    if (!usable.ok()) return WithContext(usable, label());
  }
  if (memory.data != memory_.get()) ARGAND_RETURN_IF_ERROR(Release());
  memory_ = Memory(memory.owner, memory.data);
  borrowed_ = given_ = true;
  initial_.reset();
  return absl::OkStatus();
}

absl::Status Buffer::Release() {
  // The lender may free the memory as soon as this returns.
  if (borrowed_) ARGAND_RETURN_IF_ERROR(backend_.Synchronize());
  memory_.reset();
  borrowed_ = given_ = false;
  return absl::OkStatus();
}

absl::Status NoSuchBuffer(BufferRole role, const std::string& name,
                          std::vector<std::string> known) {
  constexpr size_t kMostListed = 8;
  if (known.size() > kMostListed) {
    known[kMostListed] = absl::StrCat("and ", known.size() - kMostListed, " more");
    known.resize(kMostListed + 1);
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no ", NameOf(role), " '", name, "'; ",
      known.empty() ? "there are none at all" : "the names are " + absl::StrJoin(known, ", ")));
}

}  // namespace argand
