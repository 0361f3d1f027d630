#include "runtime/data/safetensors.h"

#include <algorithm>

#include "nlohmann/json.hpp"

#include "runtime/data/stored_array.h"
#include "support/file.h"
#include "support/parse_file.h"

namespace argand {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// A header has 3 levels, and readers ignore fields that they do not know.
constexpr int kMaxDepth = 16;
constexpr const char* kMetadata = "__metadata__";
constexpr const char* kDTypeKeyPrefix = "argand.dtype.";
// Files of version 1 leave it out.
constexpr const char* kVersionKey = "argand.version";

struct StoredTensor {
  std::string name;
  const StoredType* type;
  Shape shape;
  size_t begin;
  size_t end;
};

// Null unless `object` is an object that has `key`.
const Json& Member(const Json& object, const std::string& key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

absl::StatusOr<std::vector<int64_t>> Sizes(const Json& tensor, const char* key) {
  const Json& list = Member(tensor, key);
  const auto is_size = [](const Json& size) {
    return size.is_number_unsigned() && size.get<uint64_t>() <= INT64_MAX;
  };
  if (list.is_array() && std::all_of(list.begin(), list.end(), is_size)) {
    return list.get<std::vector<int64_t>>();
  }
  return Damaged("'", key, "' is not a list of sizes");
}

absl::StatusOr<const StoredType*> TypeOf(const Json& tensor) {
  const auto* name = Member(tensor, "dtype").get_ptr<const std::string*>();
  if (name == nullptr || name->empty()) return Damaged("it has no dtype");
  const auto found = std::ranges::find(StoredTypes(), *name, &StoredType::safetensors_name);
  if (found == StoredTypes().end()) return InvalidArgument("Argand has no dtype ", *name);
  return &*found;
}

absl::StatusOr<StoredTensor> Describe(const std::string& name, const Json& header) {
  const Json& description = Member(header, name);
  StoredTensor tensor{.name = name};
  ARGAND_ASSIGN_OR_RETURN(tensor.type, TypeOf(description));
  ARGAND_ASSIGN_OR_RETURN(tensor.shape, Sizes(description, "shape"));
  ARGAND_ASSIGN_OR_RETURN(const std::vector<int64_t> range, Sizes(description, "data_offsets"));
  if (range.size() != 2 || range[0] > range[1]) return Damaged("'data_offsets' is not a range");
  tensor.begin = range[0];
  tensor.end = range[1];

  const Json& mark = Member(Member(header, kMetadata), kDTypeKeyPrefix + name);
  if (mark.is_null()) return tensor;
  if (mark != "c128") {
    return InvalidArgument("it is marked as ", mark.dump(), ", which is unknown to this runtime");
  }
  if (tensor.type->dtype != DType::kF64 || tensor.shape.empty() || tensor.shape.back() != 2) {
    return Damaged("it is marked as c128, but is not F64 with a last axis of 2");
  }
  tensor.type = &StoredTypeOf(DType::kC128);
  tensor.shape.pop_back();
  return tensor;
}

// The JSON library sets no limit, and spends about 80 bytes on each bracket that is open.
bool NestsTooDeeply(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size() && depth <= kMaxDepth; ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMaxDepth;
}

// In the order of their data.
absl::StatusOr<std::vector<StoredTensor>> ParseHeader(std::string_view text) {
  if (NestsTooDeeply(text))
    return Damaged("the safetensors header is corrupt: it nests too deeply");
  const Json header = Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    return Damaged("the safetensors header is corrupt: it is not a JSON object");
  if (const Json& version = Member(Member(header, kMetadata), kVersionKey);
      !version.is_null() && version != "1") {
    return absl::FailedPreconditionError(absl::StrCat(
        "the file has ", kVersionKey, " ", version.dump(), ", but this runtime reads version 1"));
  }
  std::vector<StoredTensor> tensors;
  for (const auto& member : header.items()) {
    if (member.key() == kMetadata) continue;
    absl::StatusOr<StoredTensor> tensor = Describe(member.key(), header);
    ARGAND_RETURN_IF_ERROR(WithContext(tensor.status(), "tensor '" + member.key() + "'"));
    tensors.push_back(*std::move(tensor));
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  return tensors;
}

// The tensors must tile the data, so together they are no larger than the file.
absl::Status CheckTiling(const std::vector<StoredTensor>& tensors, size_t data_bytes) {
  size_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.begin != end) {
      return Damaged("tensor '", tensor.name, "' starts at byte ", tensor.begin,
                     " of the data, but should start at ", end);
    }
    end = tensor.end;
  }
  if (end == data_bytes) return absl::OkStatus();
  return Damaged("the file is ", end > data_bytes ? "truncated" : "too long", ": its tensors take ",
                 end, " bytes, but it has ", data_bytes);
}

}  // namespace

absl::StatusOr<NamedArrays> ParseSafetensors(std::string_view bytes) {
  const uint64_t header_bytes = LittleEndian(bytes.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes || (header_bytes == 0 && bytes.size() >= kLengthBytes)) {
    return WrongKindOfFile("a safetensors file", bytes);
  }
  if (bytes.size() < kLengthBytes + header_bytes) {
    return Damaged("the file is truncated: it ends within its header, after ", bytes.size(),
                   " bytes");
  }
  ARGAND_ASSIGN_OR_RETURN(const std::vector<StoredTensor> tensors,
                          ParseHeader(bytes.substr(kLengthBytes, header_bytes)));
  const std::string_view data = bytes.substr(kLengthBytes + header_bytes);
  ARGAND_RETURN_IF_ERROR(CheckTiling(tensors, data.size()));

  NamedArrays arrays;
  for (const StoredTensor& tensor : tensors) {
    absl::StatusOr<Array> array = ArrayFromBytes(
        *tensor.type, tensor.shape, data.substr(tensor.begin, tensor.end - tensor.begin));
    ARGAND_RETURN_IF_ERROR(WithContext(array.status(), "tensor '" + tensor.name + "'"));
    arrays.emplace(tensor.name, *std::move(array));
  }
  return arrays;
}

absl::StatusOr<std::string> SerialiseSafetensors(const NamedArrays& arrays) {
  if (arrays.contains(kMetadata)) return InvalidArgument("a tensor cannot be named ", kMetadata);
  // Wide elements first, so that every tensor is aligned for readers that map the file.
  std::vector<const NamedArrays::value_type*> ordered;
  for (const auto& named : arrays) ordered.push_back(&named);
  std::ranges::sort(ordered, {}, [](const auto* named) {
    return std::pair(-ByteSize(named->second.dtype()), std::string_view(named->first));
  });

  Json header = Json::object();
  size_t end = 0;
  for (const auto* named : ordered) {
    const auto& [name, array] = *named;
    DType dtype = array.dtype();
    Shape shape = array.shape();
    if (dtype == DType::kC128) {
      header[kMetadata][kDTypeKeyPrefix + name] = "c128";
      dtype = DType::kF64;
      shape.push_back(2);
    }
    header[name] = {{"dtype", StoredTypeOf(dtype).safetensors_name},
                    {"shape", shape},
                    {"data_offsets", {end, end + array.bytes().size()}}};
    end += array.bytes().size();
  }

  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    return InvalidArgument("the names of tensors must be UTF-8");
  }
  text.append(-text.size() % kLengthBytes, ' ');
  std::string file;
  file.reserve(kLengthBytes + text.size() + end);
  for (size_t i = 0; i < kLengthBytes; ++i) file.push_back(static_cast<char>(text.size() >> 8 * i));
  file += text;
  for (const auto* named : ordered) {
    const std::span<const std::byte> bytes = named->second.bytes();
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return file;
}

absl::StatusOr<NamedArrays> ReadSafetensors(const std::string& path) {
  return ParseFile(path, ParseSafetensors);
}

absl::Status WriteSafetensors(const std::string& path, const NamedArrays& arrays) {
  const absl::StatusOr<std::string> bytes = SerialiseSafetensors(arrays);
  return bytes.ok() ? WriteFileAtomically(path, *bytes) : WithContext(bytes.status(), path);
}

}  // namespace argand
