#include "runtime/data/npy.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "support/parse_file.h"

namespace argand {
namespace {

constexpr size_t kVersionBytes = 2;
// NumPy's header for an array of numbers takes under 2 KB.
constexpr size_t kMaxHeaderBytes = 1 << 20;

struct Header {
  const StoredType* type;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

absl::Status Malformed(const char* key) {
  return Damaged("the .npy header is corrupt: it has no valid '", key, "'");
}

// In a Python dictionary with no spaces, the text of `key`'s value between `open` and `close`.
absl::StatusOr<std::string> ValueOf(const std::string& dictionary, const char* key,
                                    const char* open, const char* close) {
  const std::string prefix = absl::StrCat("'", key, "':", open);
  const size_t found = dictionary.find(prefix);
  if (found == std::string::npos) return Malformed(key);
  const size_t begin = found + prefix.size();
  const size_t end = dictionary.find_first_of(close, begin);
  if (end == std::string::npos) return Malformed(key);
  return dictionary.substr(begin, end - begin);
}

absl::Status ParseDescr(const std::string& dictionary, Header& header) {
  if (dictionary.find("'descr':[") != std::string::npos) {
    return InvalidArgument("the array holds records, not numbers");
  }
  ARGAND_ASSIGN_OR_RETURN(const std::string descr, ValueOf(dictionary, "descr", "'", "'"));
  header.big_endian = descr.starts_with('>');
  const std::string code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto found = std::ranges::find(StoredTypes(), code, &StoredType::npy_code);
  if (code.empty() || found == StoredTypes().end()) {
    return InvalidArgument("Argand has no dtype for NumPy's '",
                           absl::CHexEscape(descr.substr(0, 32)), "'");
  }
  header.type = &*found;
  return absl::OkStatus();
}

absl::StatusOr<Header> ParseHeader(std::string_view text) {
  const std::string dictionary =
      absl::StrReplaceAll({text.data(), text.size()}, {{" ", ""}, {"\"", "'"}});
  Header header{};
  ARGAND_RETURN_IF_ERROR(ParseDescr(dictionary, header));

  ARGAND_ASSIGN_OR_RETURN(const std::string order, ValueOf(dictionary, "fortran_order", "", ",}"));
  if (order != "True" && order != "False") return Malformed("fortran_order");
  header.fortran_order = order == "True";

  ARGAND_ASSIGN_OR_RETURN(const std::string sizes, ValueOf(dictionary, "shape", "(", ")"));
  for (absl::string_view size : absl::StrSplit(sizes, ',', absl::SkipEmpty())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.shape.emplace_back())) {
      return Malformed("shape");
    }
  }
  return header;
}

std::string FromBigEndian(const StoredType& type, std::string bytes) {
  const size_t width = type.bytes / (IsComplex(type.dtype) ? 2 : 1);
  for (size_t end = width; end <= bytes.size(); end += width) {
    std::reverse(bytes.begin() + (end - width), bytes.begin() + end);
  }
  return bytes;
}

// In `stored`, the first axis varies fastest.
std::string FromFortranOrder(const Header& header, std::string_view stored) {
  const int64_t width = header.type->bytes;
  std::string bytes(stored.size(), '\0');
  for (int64_t source = 0, count = ElementCount(header.shape); source < count; ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (int64_t size : header.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::memcpy(&bytes[target * width], &stored[source * width], width);
  }
  return bytes;
}

// Takes `count` bytes off the front of `bytes`.
absl::StatusOr<std::string_view> Take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) return Damaged("the file is truncated within its header");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

}  // namespace

absl::StatusOr<RawTensor> ParseRawNpy(std::string_view bytes) {
  if (!kNpyMagic.starts_with(bytes.substr(0, kNpyMagic.size()))) {
    return WrongKindOfFile("an .npy file", bytes);
  }
  ARGAND_RETURN_IF_ERROR(Take(bytes, kNpyMagic.size()).status());
  ARGAND_ASSIGN_OR_RETURN(const std::string_view version, Take(bytes, kVersionBytes));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return InvalidArgument("the file has .npy version ", major, ", but Argand reads 1 to 3");
  }
  ARGAND_ASSIGN_OR_RETURN(const std::string_view length, Take(bytes, major == 1 ? 2 : 4));
  if (LittleEndian(length) > kMaxHeaderBytes) return Malformed("length");
  ARGAND_ASSIGN_OR_RETURN(const std::string_view text, Take(bytes, LittleEndian(length)));
  ARGAND_ASSIGN_OR_RETURN(const Header header, ParseHeader(text));

  RawTensor tensor{std::string(header.type->safetensors_name), header.shape, bytes};
  ARGAND_RETURN_IF_ERROR(tensor.CheckSize());
  if (header.big_endian) tensor.Own(FromBigEndian(*header.type, std::string(tensor.bytes)));
  if (header.fortran_order) tensor.Own(FromFortranOrder(header, tensor.bytes));
  return tensor;
}

absl::StatusOr<RawTensor> AdoptRawNpy(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  ARGAND_ASSIGN_OR_RETURN(RawTensor tensor, ParseRawNpy(*owner));
  if (!tensor.owner) tensor.owner = owner;
  return tensor;
}

std::optional<std::string> NpyTensorName(std::string_view path) {
  constexpr std::string_view kExtension = ".npy";
  // macOS puts a file's attributes into "._NAME" when it copies or zips for another system.
  const bool is_attributes = path.substr(path.rfind('/') + 1).starts_with("._");
  if (!path.ends_with(kExtension) || is_attributes) return std::nullopt;
  return std::string(path.substr(0, path.size() - kExtension.size()));
}

absl::StatusOr<Array> ParseNpy(std::string_view bytes) {
  ARGAND_ASSIGN_OR_RETURN(const RawTensor tensor, ParseRawNpy(bytes));
  return tensor.Decode();
}

absl::StatusOr<Array> ReadNpy(const std::string& path) { return ParseFile(path, ParseNpy); }

}  // namespace argand
