#include "runtime/state_file.h"

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "runtime/extra_tensors.h"
#include "support/status.h"

namespace argand {
namespace {

constexpr const char* kClosure = "closure.";

// The first release numbered the tensors that a PyTorch loss closes over, in the order in which it
// read them. An export now names them, and still declares them in that order.
void NameClosureTensors(TensorFile& file, std::span<const BufferSignature> buffers) {
  std::map<int64_t, std::string> numbered, named;
  for (const std::string& name : file.Others(NamesOf(buffers))) {
    absl::string_view rest = name;
    if (int64_t number = 0; absl::ConsumePrefix(&rest, kClosure) && absl::SimpleAtoi(rest, &number))
      numbered[number] = name;
  }
  for (const BufferSignature& buffer : buffers) {
    if (buffer.name.starts_with(kClosure) && !buffer.has_initial_value && !file.Has(buffer.name))
      named[buffer.position] = buffer.name;
  }
  if (numbered.size() != named.size()) return;
  auto name = named.begin();
  for (const auto& [number, old_name] : numbered) file.Rename(old_name, name++->second);
}

}  // namespace

absl::StatusOr<TensorFile> OpenStateFile(const std::string& path,
                                         std::span<const BufferSignature> buffers) {
  ARGAND_ASSIGN_OR_RETURN(TensorFile file, TensorFile::Open(path, NamesOf(buffers)));
  NameClosureTensors(file, buffers);
  return file;
}

}  // namespace argand
