#include "runtime/data/safetensors.h"

#include <algorithm>

#include "nlohmann/json.hpp"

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
constexpr const char* kComplex128 = "c128";
// Files of version 1 leave it out.
constexpr const char* kVersionKey = "argand.version";

struct StoredTensor {
  std::string name;
  std::string type;
  // What the metadata says of its dtype, in JSON. Mostly empty.
  std::string mark;
  Shape shape;
  size_t begin;
  size_t end;
};

struct Header {
  // In the order of their data.
  std::vector<StoredTensor> tensors;
  Ties ties;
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

absl::StatusOr<StoredTensor> Describe(const std::string& name, const Json& header, bool is_used) {
  const Json& description = Member(header, name);
  const auto* type = Member(description, "dtype").get_ptr<const std::string*>();
  if (type == nullptr || type->empty()) return Damaged("it has no dtype");
  if (is_used) ARGAND_RETURN_IF_ERROR(FindStoredType(*type).status());
  StoredTensor tensor{.name = name, .type = *type};
  ARGAND_ASSIGN_OR_RETURN(tensor.shape, Sizes(description, "shape"));
  ARGAND_ASSIGN_OR_RETURN(const std::vector<int64_t> range, Sizes(description, "data_offsets"));
  if (range.size() != 2 || range[0] > range[1]) return Damaged("'data_offsets' is not a range");
  tensor.begin = range[0];
  tensor.end = range[1];
  const Json& mark = Member(Member(header, kMetadata), kDTypeKeyPrefix + name);
  if (!mark.is_null()) tensor.mark = mark.dump();
  return tensor;
}

absl::StatusOr<RawTensor> TensorIn(std::string_view data, const StoredTensor& stored) {
  RawTensor tensor{stored.type, stored.shape, data.substr(stored.begin, stored.end - stored.begin)};
  if (!stored.mark.empty()) {
    if (stored.mark != Json(kComplex128).dump()) {
      return InvalidArgument("it is marked as ", stored.mark, ", which is unknown to this runtime");
    }
    if (tensor.type != "F64" || tensor.shape.empty() || tensor.shape.back() != 2) {
      return Damaged("it is marked as c128, but is not F64 with a last axis of 2");
    }
    tensor.type = kComplex128;
    tensor.shape.pop_back();
  }
  ARGAND_RETURN_IF_ERROR(tensor.CheckSize());
  return tensor;
}

Ties TiesIn(const Json& header) {
  Ties ties;
  const Json& metadata = Member(header, kMetadata);
  if (!metadata.is_object()) return ties;
  for (const auto& entry : metadata.items()) {
    const auto* kept = entry.value().get_ptr<const std::string*>();
    const bool is_ours = entry.key() == kVersionKey || entry.key().starts_with(kDTypeKeyPrefix);
    if (kept == nullptr || is_ours || header.contains(entry.key())) continue;
    if (*kept != kMetadata && header.contains(*kept)) ties[entry.key()] = *kept;
  }
  return ties;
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

absl::StatusOr<Header> ParseHeader(std::string_view text, bool all_used) {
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
    absl::StatusOr<StoredTensor> tensor = Describe(member.key(), header, all_used);
    ARGAND_RETURN_IF_ERROR(WithContext(tensor.status(), "tensor '" + member.key() + "'"));
    tensors.push_back(*std::move(tensor));
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  return Header{std::move(tensors), TiesIn(header)};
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

absl::StatusOr<TensorIndex> Index(std::string_view bytes, bool all_used) {
  const uint64_t header_bytes = LittleEndian(bytes.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes || (header_bytes == 0 && bytes.size() >= kLengthBytes)) {
    return WrongKindOfFile("a safetensors file", bytes);
  }
  if (bytes.size() < kLengthBytes + header_bytes) {
    return Damaged("the file is truncated: it ends within its header, after ", bytes.size(),
                   " bytes");
  }
  ARGAND_ASSIGN_OR_RETURN(Header header,
                          ParseHeader(bytes.substr(kLengthBytes, header_bytes), all_used));
  const std::string_view data = bytes.substr(kLengthBytes + header_bytes);
  ARGAND_RETURN_IF_ERROR(CheckTiling(header.tensors, data.size()));
  TensorIndex index{.ties = std::move(header.ties)};
  for (const StoredTensor& tensor : header.tensors) {
    index.tensors[tensor.name] = [=] { return TensorIn(data, tensor); };
  }
  return index;
}

// A file in pieces, so that writing it needs no copy of the tensors.
struct Layout {
  std::vector<std::string_view> Pieces() const {
    std::vector<std::string_view> pieces = {start};
    pieces.insert(pieces.end(), data.begin(), data.end());
    return pieces;
  }

  // The header, after its length.
  std::string start;
  std::vector<std::string_view> data;
};

absl::StatusOr<Layout> LayOut(const RawTensors& tensors, const Ties& ties) {
  // Wide elements first, so that every tensor is aligned for readers that map the file.
  std::multimap<int64_t, const RawTensors::value_type*, std::greater<>> by_width;
  for (const auto& named : tensors) {
    ARGAND_RETURN_IF_ERROR(CheckSafetensorsName(named.first));
    const absl::StatusOr<const StoredType*> type = FindStoredType(named.second.type);
    by_width.emplace(type.ok() ? (*type)->bytes : 0, &named);
  }

  Layout layout;
  Json header = Json::object();
  for (const auto& [dropped, kept] : ties) header[kMetadata][dropped] = kept;
  size_t end = 0;
  for (const auto& [width, named] : by_width) {
    const auto& [name, tensor] = *named;
    header[name] = {{"dtype", tensor.type},
                    {"shape", tensor.shape},
                    {"data_offsets", {end, end + tensor.bytes.size()}}};
    if (tensor.type == kComplex128) {
      header[kMetadata][kDTypeKeyPrefix + name] = kComplex128;
      header[name]["dtype"] = "F64";
      header[name]["shape"].push_back(2);
    }
    layout.data.push_back(tensor.bytes);
    end += tensor.bytes.size();
  }

  std::string text = header.dump();
  text.append(-text.size() % kLengthBytes, ' ');
  for (size_t i = 0; i < kLengthBytes; ++i) layout.start += static_cast<char>(text.size() >> 8 * i);
  layout.start += text;
  return layout;
}

RawTensors Borrow(const NamedArrays& arrays) {
  RawTensors tensors;
  for (const auto& [name, array] : arrays) tensors[name] = RawTensor::Of(array);
  return tensors;
}

}  // namespace

absl::StatusOr<TensorIndex> IndexSafetensors(std::string_view bytes) {
  return Index(bytes, /*all_used=*/false);
}

absl::StatusOr<NamedArrays> ParseSafetensors(std::string_view bytes) {
  ARGAND_ASSIGN_OR_RETURN(const TensorIndex index, Index(bytes, /*all_used=*/true));
  NamedArrays arrays;
  for (const auto& [name, read] : index.tensors) {
    const absl::StatusOr<RawTensor> tensor = read();
    absl::StatusOr<Array> array = tensor.ok() ? tensor->Decode() : tensor.status();
    ARGAND_RETURN_IF_ERROR(WithContext(array.status(), "tensor '" + name + "'"));
    arrays.emplace(name, *std::move(array));
  }
  return arrays;
}

absl::Status CheckSafetensorsName(const std::string& name) {
  if (name == kMetadata) return InvalidArgument("a tensor cannot be named ", kMetadata);
  try {
    std::ignore = Json(name).dump();
  } catch (const Json::type_error&) {
    return InvalidArgument("the names of tensors must be UTF-8");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SerialiseSafetensors(const NamedArrays& arrays) {
  ARGAND_ASSIGN_OR_RETURN(const Layout layout, LayOut(Borrow(arrays), {}));
  std::string file;
  for (const std::string_view piece : layout.Pieces()) file += piece;
  return file;
}

absl::StatusOr<NamedArrays> ReadSafetensors(const std::string& path) {
  return ParseFile(path, ParseSafetensors);
}

absl::Status WriteSafetensors(const std::string& path, const NamedArrays& arrays) {
  return WriteRawSafetensors(path, Borrow(arrays));
}

absl::Status WriteRawSafetensors(const std::string& path, const RawTensors& tensors,
                                 const Ties& ties) {
  const absl::StatusOr<Layout> layout = LayOut(tensors, ties);
  return layout.ok() ? WriteFileAtomically(path, layout->Pieces())
                     : WithContext(layout.status(), path);
}

}  // namespace argand
