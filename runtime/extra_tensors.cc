#include "runtime/extra_tensors.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"

#include "runtime/buffer.h"
#include "runtime/data/safetensors.h"
#include "runtime/state_impl.h"
#include "support/status.h"

namespace argand {
namespace {

// The saved file has a tensor under the state's name for it, so the other names are tied to that.
// Otherwise a copy would stay behind as the state is trained.
Ties TiesToKeep(const Ties& stored, const std::set<std::string>& used) {
  Ties ties;
  for (const auto& [dropped, kept] : stored) {
    if (used.contains(dropped) && !used.contains(kept)) ties.try_emplace(kept, dropped);
  }
  for (const auto& [dropped, kept] : stored) {
    if (!used.contains(dropped)) ties[dropped] = ties.contains(kept) ? ties.at(kept) : kept;
  }
  return ties;
}

// The work below is quadratic in a name's length.
constexpr size_t kLongestComparedName = 256;

// The name in lower case, and that without each letter in turn. Two names that are one slip of the
// hand apart have one of these in common. Digits stay, since they tell layers apart.
std::vector<std::string> Misspellings(const std::string& name) {
  std::vector<std::string> forms = {absl::AsciiStrToLower(name)};
  for (size_t i = 0; i < name.size() && name.size() <= kLongestComparedName; ++i) {
    if (!absl::ascii_isdigit(name[i])) forms.push_back(std::string(forms.front()).erase(i, 1));
  }
  return forms;
}

// "fc.weight" and "weight" for "module.fc.weight".
std::vector<std::string> WithoutPrefixes(const std::string& name) {
  std::vector<std::string> forms;
  for (size_t i = 0; i < name.size() && name.size() <= kLongestComparedName; ++i) {
    if (name[i] == '.') forms.push_back(name.substr(i + 1));
  }
  return forms;
}

struct Mixup {
  std::string extra, absent;
};

// An extra tensor and an absent buffer of one shape, whose names differ by a prefix or a slip.
std::optional<Mixup> FindMixup(const RawTensors& extras,
                               const std::map<std::string, Shape>& absent) {
  std::map<std::pair<std::string, Shape>, std::string> by_misspelling;
  for (const auto& [name, shape] : absent) {
    for (const std::string& form : WithoutPrefixes(name)) {
      if (extras.contains(form) && extras.at(form).shape == shape) return Mixup{form, name};
    }
    for (const std::string& form : Misspellings(name)) by_misspelling[{form, shape}] = name;
  }
  for (const auto& [name, tensor] : extras) {
    for (const std::string& form : WithoutPrefixes(name)) {
      if (absent.contains(form) && absent.at(form) == tensor.shape) return Mixup{name, form};
    }
    for (const std::string& form : Misspellings(name)) {
      const auto found = by_misspelling.find({form, tensor.shape});
      if (found != by_misspelling.end()) return Mixup{name, found->second};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> NamesOf(std::span<const BufferSignature> buffers) {
  std::vector<std::string> names(buffers.size());
  std::ranges::transform(buffers, names.begin(), &BufferSignature::name);
  return names;
}

absl::StatusOr<ExtraTensors> ExtraTensors::Of(const TensorFile& file,
                                              std::span<const BufferSignature> buffers) {
  const std::vector<std::string> names = NamesOf(buffers);
  ExtraTensors extras{.ties = TiesToKeep(file.ties(), {names.begin(), names.end()})};
  for (const std::string& name : file.Others(names)) {
    absl::StatusOr<RawTensor> tensor = file.ReadRaw(name);
    if (absl::IsResourceExhausted(tensor.status())) return tensor.status();
    if (!tensor.ok() || !CheckSafetensorsName(name).ok()) {
      extras.left_out.push_back(name);
      continue;
    }
    if (!tensor->owner) tensor->Own(std::string(tensor->bytes));
    extras.tensors[name] = *std::move(tensor);
  }
  return extras;
}

void ExtraTensors::Update(ExtraTensors later) {
  std::erase_if(tensors, [&](const auto& named) { return later.ties.contains(named.first); });
  std::erase_if(ties, [&](const auto& tie) { return later.tensors.contains(tie.first); });
  later.tensors.merge(tensors);
  later.ties.merge(ties);
  *this = std::move(later);
}

absl::Status ExtraTensors::WriteWith(const NamedArrays& state, const std::string& path) const {
  RawTensors all = tensors;
  for (const auto& [name, value] : state) all[name] = RawTensor::Of(value);
  return WriteRawSafetensors(path, all, ties);
}

absl::Status CheckNoneIsMisnamed(const ExtraTensors& extras, const TensorFile& file,
                                 std::span<const BufferSignature> buffers) {
  const bool gives_any =
      std::ranges::any_of(buffers, [&](const BufferSignature& b) { return file.Has(b.name); });
  if (extras.tensors.empty() && (gives_any || extras.left_out.empty())) return absl::OkStatus();
  std::map<std::string, Shape> absent;
  const BufferSignature* needed = nullptr;
  for (const BufferSignature& buffer : buffers) {
    if (file.Has(buffer.name)) continue;
    absent[buffer.name] = buffer.shape;
    const bool is_needed = !buffer.has_initial_value && !IsTransient(buffer.name);
    if (is_needed && needed == nullptr) needed = &buffer;
  }
  const auto refuse = [&](const std::string& extra, const auto&... reason) {
    return absl::NotFoundError(absl::StrCat(file.path(), ": there is no state '", extra,
                                            "', and the file lacks '", reason...));
  };
  if (!absent.empty()) {
    if (const std::optional<Mixup> mixup = FindMixup(extras.tensors, absent)) {
      return refuse(mixup->extra, mixup->absent, "'; if they are one tensor, rename it");
    }
  }
  const std::string& extra =
      extras.tensors.empty() ? extras.left_out.front() : extras.tensors.begin()->first;
  if (!gives_any) {
    return WithContext(NoSuchBuffer(BufferRole::kState, extra, NamesOf(buffers)), file.path());
  }
  if (needed == nullptr) return absl::OkStatus();
  return refuse(
      extra, needed->name,
      "', which has no initial value; a file with other tensors must give all such state");
}

}  // namespace argand
