#include "runtime/data/npy.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "runtime/data/stored_array.h"
#include "support/file.h"
#include "support/status.h"

namespace argand {
namespace {

constexpr std::string_view kMagic = "\223NUMPY";
constexpr size_t kVersionBytes = 2;
// NumPy's own limit.
constexpr size_t kMaxRank = 64;

// By NumPy's codes: a kind, and a size in bytes.
constexpr std::array<std::pair<absl::string_view, DType>, 9> kTypeCodes = {{{"b1", DType::kBool},
                                                                            {"u1", DType::kU8},
                                                                            {"i4", DType::kI32},
                                                                            {"i8", DType::kI64},
                                                                            {"f2", DType::kF16},
                                                                            {"f4", DType::kF32},
                                                                            {"f8", DType::kF64},
                                                                            {"c8", DType::kC64},
                                                                            {"c16", DType::kC128}}};

struct Header {
  DType dtype;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

absl::Status Malformed(const char* key) {
  return absl::DataLossError(absl::StrCat("the .npy header has no valid '", key, "'"));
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
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code != known) continue;
    header.dtype = dtype;
    return absl::OkStatus();
  }
  return InvalidArgument("Argand has no dtype for NumPy's '", absl::CHexEscape(descr), "'");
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
    if (header.shape.size() == kMaxRank ||
        !absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.shape.emplace_back())) {
      return Malformed("shape");
    }
  }
  return header;
}

void SwapBytes(Array& array) {
  const size_t width = ByteSize(RealOf(array.dtype()));
  for (size_t i = 0; i < array.bytes().size(); i += width) {
    std::ranges::reverse(array.bytes().subspan(i, width));
  }
}

// `stored` has the right shape, but its first axis varies fastest.
Array FromFortranOrder(const Array& stored) {
  const Shape& shape = stored.shape();
  const int64_t width = ByteSize(stored.dtype());
  Array array(stored.dtype(), shape);
  for (int64_t source = 0, count = stored.size(); source < count; ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (int64_t size : shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::memcpy(&array.bytes()[target * width], &stored.bytes()[source * width], width);
  }
  return array;
}

// Takes `count` bytes off the front of `bytes`.
absl::StatusOr<std::string_view> Take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) return absl::DataLossError("the file is truncated within its header");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

}  // namespace

absl::StatusOr<Array> ParseNpy(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) return InvalidArgument("this is not an .npy file");
  bytes.remove_prefix(kMagic.size());
  ARGAND_ASSIGN_OR_RETURN(const std::string_view version, Take(bytes, kVersionBytes));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return InvalidArgument("the file has .npy version ", major, ", but Argand reads 1 to 3");
  }
  ARGAND_ASSIGN_OR_RETURN(const std::string_view length, Take(bytes, major == 1 ? 2 : 4));
  ARGAND_ASSIGN_OR_RETURN(const std::string_view text, Take(bytes, LittleEndian(length)));
  ARGAND_ASSIGN_OR_RETURN(const Header header, ParseHeader(text));

  ARGAND_ASSIGN_OR_RETURN(Array array, ArrayFromBytes(header.dtype, header.shape, bytes));
  if (header.big_endian) SwapBytes(array);
  if (header.fortran_order) return FromFortranOrder(array);
  return array;
}

absl::StatusOr<Array> ReadNpy(const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<Array> array = ParseNpy(bytes);
  ARGAND_RETURN_IF_ERROR(WithContext(array.status(), path));
  return array;
}

}  // namespace argand
