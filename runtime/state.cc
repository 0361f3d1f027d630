#include "runtime/state.h"

#include "runtime/ranks.h"
#include "runtime/state_impl.h"
#include "support/status.h"

namespace argand {
namespace {

std::map<std::string, const BufferSignature*> StateOf(const Artifact& artifact) {
  std::map<std::string, const BufferSignature*> state;
  for (const EntrySignature& entry : artifact.signature().entries) {
    for (const BufferSignature& buffer : entry.buffers) {
      if (buffer.role == BufferRole::kState) state.emplace(buffer.name, &buffer);
    }
  }
  return state;
}

}  // namespace

absl::Status State::Impl::Add(const Artifact& artifact) {
  const std::map<std::string, const BufferSignature*> wanted = StateOf(artifact);
  for (const auto& [name, buffer] : buffers) {
    if (const auto found = wanted.find(name); found != wanted.end()) {
      ARGAND_RETURN_IF_ERROR(
          WithContext(buffer.CheckType(found->second->dtype, found->second->shape),
                      "the artifact does not fit the state"));
    }
  }
  for (const auto& value : artifact.program().initial_values) {
    buffers.try_emplace(value->name, *backend, *wanted.at(value->name),
                        Buffer::InitialValue{artifact, std::as_bytes(std::span(value->bytes))});
  }
  for (const auto& [name, signature] : wanted) {
    buffers.try_emplace(name, *backend, *signature);
  }
  return absl::OkStatus();
}

absl::StatusOr<Buffer*> State::Impl::Find(const std::string& name) {
  if (const auto found = buffers.find(name); found != buffers.end()) return &found->second;
  std::vector<std::string> known;
  known.reserve(buffers.size());
  for (const auto& [other, buffer] : buffers) known.push_back(other);
  return NoSuchBuffer(BufferRole::kState, name, std::move(known));
}

absl::Status State::Impl::Synchronize() {
  ARGAND_RETURN_IF_ERROR(backend->Synchronize());
  ARGAND_RETURN_IF_ERROR(backend->CheckRanks());
  // One bad batch may trip both. The first speaks for both, and all steps can go on.
  absl::Status status = collective_faults->Settle();
  status.Update(local_faults->Settle());
  return status;
}

absl::Status State::Impl::Replicate() {
  Group* const group = backend->description().group.get();
  if (group == nullptr) return absl::OkStatus();
  ARGAND_RETURN_IF_ERROR(backend->Synchronize());
  std::string listing;
  for (const auto& [name, buffer] : buffers) {
    if (!IsTransient(name)) absl::StrAppend(&listing, name, buffer.signature().type_name());
  }
  ARGAND_RETURN_IF_ERROR(CheckSame(*group, listing, "the ranks' states have different tensors"));
  for (auto& [name, buffer] : buffers) {
    if (IsTransient(name)) continue;
    const BufferSignature& type = buffer.signature();
    absl::StatusOr<Array> value =
        group->rank() == 0 ? buffer.Read() : Array(type.dtype, type.shape);
    ARGAND_RETURN_IF_ERROR(FromFirstRank(*group, value.status()));
    ARGAND_RETURN_IF_ERROR(group->Run(Collective::kFromFirstRank, DType::kU8, value->bytes()));
    if (group->rank() != 0) ARGAND_RETURN_IF_ERROR(buffer.Write(*value));
  }
  is_replicated = true;
  return absl::OkStatus();
}

State::State(const Device& device)
    : impl_(std::make_shared<Impl>(Impl{
          .backend = device.backend_,
          .collective_faults = std::make_shared<FaultLog>(device.backend_, /*spans_ranks=*/true),
          .local_faults = std::make_shared<FaultLog>(device.backend_, /*spans_ranks=*/false),
          .arena = std::make_shared<SharedArena>()})) {}

State State::NewSibling() const {
  State sibling = *this;
  sibling.impl_ = std::make_shared<Impl>(Impl{.backend = impl_->backend,
                                              .collective_faults = impl_->collective_faults,
                                              .local_faults = impl_->local_faults,
                                              .arena = impl_->arena});
  return sibling;
}

absl::Status State::Add(const Artifact& artifact) {
  const auto lock = impl_->backend->Lock();
  return impl_->Add(artifact);
}

std::vector<BufferSignature> State::buffers() const {
  const auto lock = impl_->backend->Lock();
  std::vector<BufferSignature> signatures;
  signatures.reserve(impl_->buffers.size());
  for (const auto& [name, buffer] : impl_->buffers) signatures.push_back(buffer.signature());
  return signatures;
}

absl::Status State::Write(const std::string& name, const Array& value) {
  const auto lock = impl_->backend->Lock();
  ARGAND_ASSIGN_OR_RETURN(Buffer* const buffer, impl_->Find(name));
  return buffer->Write(value);
}

absl::Status State::WriteAll(const NamedArrays& values) {
  const auto lock = impl_->backend->Lock();
  for (const auto& [name, value] : values) {
    ARGAND_ASSIGN_OR_RETURN(const Buffer* const buffer, impl_->Find(name));
    ARGAND_RETURN_IF_ERROR(buffer->CheckType(value.dtype(), value.shape()));
  }
  for (const auto& [name, value] : values) {
    ARGAND_RETURN_IF_ERROR(impl_->buffers.at(name).Write(value));
  }
  return absl::OkStatus();
}

absl::Status State::Copy(const std::string& name, const BorrowedBuffer& source) {
  const auto lock = impl_->backend->Lock();
  ARGAND_ASSIGN_OR_RETURN(Buffer* const buffer, impl_->Find(name));
  return buffer->CopyFrom(source);
}

absl::Status State::Bind(const std::string& name, const BorrowedBuffer& memory) {
  const auto lock = impl_->backend->Lock();
  ARGAND_ASSIGN_OR_RETURN(Buffer* const buffer, impl_->Find(name));
  ++impl_->binding_version;
  return buffer->Borrow(memory);
}

absl::StatusOr<Array> State::Read(const std::string& name) const {
  const auto lock = impl_->backend->Lock();
  ARGAND_ASSIGN_OR_RETURN(Buffer* const buffer, impl_->Find(name));
  ARGAND_RETURN_IF_ERROR(impl_->Synchronize());
  return buffer->Read();
}

absl::StatusOr<NamedArrays> State::ReadAll() const {
  const auto lock = impl_->backend->Lock();
  ARGAND_RETURN_IF_ERROR(impl_->Synchronize());
  NamedArrays values;
  for (auto& [name, buffer] : impl_->buffers) {
    ARGAND_ASSIGN_OR_RETURN(values[name], buffer.Read());
  }
  return values;
}

absl::Status State::Replicate() {
  const auto lock = impl_->backend->Lock();
  return impl_->Replicate();
}

absl::Status State::Poll() const {
  const auto lock = impl_->backend->Lock();
  absl::Status status = impl_->collective_faults->Poll();
  status.Update(impl_->local_faults->Poll());
  return status.ok() ? impl_->backend->CheckRanks() : status;
}

absl::Status State::Synchronize() const {
  const auto lock = impl_->backend->Lock();
  return impl_->Synchronize();
}

}  // namespace argand
