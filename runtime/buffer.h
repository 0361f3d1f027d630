// One named buffer of a state or a step, in memory that is either its own or borrowed.
#pragma once

#include <optional>
#include <span>

#include "runtime/artifact/artifact.h"
#include "runtime/backend.h"
#include "runtime/device.h"
#include "support/array.h"

namespace argand {

// Memory is allocated at first need, so that a buffer that is borrowed at once never takes any.
class Buffer {
 public:
  // The whole value or one element of it, in the artifact that keeps those bytes alive.
  struct InitialValue {
    Artifact artifact;
    std::span<const std::byte> bytes;
  };

  Buffer(Backend& backend, BufferSignature signature, std::optional<InitialValue> initial = {});
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  const BufferSignature& signature() const { return signature_; }
  // As in "input 'x'".
  std::string label() const;
  const Memory& memory() const { return memory_; }
  bool borrowed() const { return borrowed_; }

  absl::Status CheckType(DType dtype, const Shape& shape) const;
  absl::Status CheckHasValue() const;

  // Gives the buffer an address, and its initial value if nothing has replaced that.
  absl::Status Materialise();

  absl::Status Write(const Array& value);
  absl::StatusOr<Array> Read();

  // As Write and Read, with memory on the device.
  absl::Status CopyFrom(const BorrowedBuffer& source);
  absl::Status CopyTo(const BorrowedBuffer& destination);

  absl::Status Borrow(const BorrowedBuffer& memory);
  // Leaves the buffer with no memory and no value.
  absl::Status Release();

 private:
  absl::Status WriteRepeated(std::span<const std::byte> pattern);

  Backend& backend_;
  BufferSignature signature_;
  std::optional<InitialValue> initial_;
  Memory memory_;
  bool borrowed_ = false;
  bool given_ = false;
};

// kNotFound, listing the first of the names that there are.
absl::Status NoSuchBuffer(BufferRole role, const std::string& name, std::vector<std::string> known);

}  // namespace argand
