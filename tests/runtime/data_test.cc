#include "runtime/checkpoint.h"
#include "runtime/data/npy.h"
#include "runtime/data/safetensors.h"
#include "support/file.h"
#include "tests/runtime/npy_file.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

std::string SafetensorsFile(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

absl::StatusOr<NamedArrays> ParseOne(const std::string& description, size_t data_bytes) {
  return ParseSafetensors(
      SafetensorsFile("{\"t\":" + description + "}", std::string(data_bytes, 0)));
}

TEST(SafetensorsTest, KeepsEveryDTypeScalarsAndEmptyTensors) {
  NamedArrays arrays = {{"scalar", Array::Scalar(C128(1, 2))},
                        {"empty", Array(DType::kC128, {0, 3})}};
  for (DType dtype : kAllDTypes) {
    arrays[NameOf(dtype)] = Array::Of<uint8_t>({3, 1}, {1, 0, 1}).ConvertTo(dtype).value();
  }
  const ScratchDirectory directory;
  ASSERT_OK(WriteSafetensors(directory / "all", arrays));
  EXPECT_EQ(ReadSafetensors(directory / "all").value(), arrays);
}

TEST(SafetensorsTest, StoresComplex128AsMarkedPairs) {
  const std::string header = R"({"__metadata__":{"argand.dtype.z":"c128"},)"
                             R"("z":{"data_offsets":[0,16],"dtype":"F64","shape":[1,2]}}      )";
  EXPECT_EQ(SerialiseSafetensors({{"z", Array::Of<C128>({1}, {{3, 4}})}}).value(),
            SafetensorsFile(header, BytesOf(Array::Of<double>({2}, {3, 4}))));
}

TEST(SafetensorsTest, RefusesDamagedHeaders) {
  EXPECT_THAT(ParseOne("7", 0), FailsWith("tensor 't': it has no dtype"));
  EXPECT_THAT(ParseOne("{", 0), FailsWith("not a JSON object"));
  EXPECT_THAT(ParseOne(R"({"dtype":"F4"})", 0), FailsWith("no dtype F4"));
  EXPECT_THAT(ParseOne(R"({"dtype":"F32","shape":[-1]})", 0), FailsWith("'shape' is not a list"));
  EXPECT_THAT(ParseOne(R"({"dtype":"U8","shape":[],"data_offsets":[1,0]})", 1),
              FailsWith("not a range"));
  EXPECT_THAT(ParseOne(R"({"dtype":"U8","shape":[],"data_offsets":[1,2]})", 2),
              FailsWith("should start at 0"));
  EXPECT_THAT(ParseOne(R"({"dtype":"U8","shape":[1000000000000],"data_offsets":[0,4]})", 4),
              FailsWith("takes 1000000000000 bytes, but the file has 4"));
  EXPECT_THAT(ParseOne(R"({"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]})", 0),
              FailsWith("is too large: the limit is 256 TiB"));
  EXPECT_THAT(ParseOne(std::string(1000, '['), 0), FailsWith("nests too deeply"));
  EXPECT_THAT(ParseSafetensors("plain text"), FailsWith("not a safetensors file"));
}

TEST(SafetensorsTest, RefusesEveryTruncationByName) {
  const ScratchDirectory directory;
  const std::string path = directory / "cut";
  const std::string bytes = SerialiseSafetensors({{"w", Array(DType::kF32, {2})}}).value();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(ParseSafetensors(bytes.substr(0, size)), FailsWith("truncated"));
  }
  ASSERT_OK(WriteFileAtomically(path, bytes.substr(0, 20)));
  EXPECT_THAT(ReadSafetensors(path), FailsWith(path + ": the file is truncated"));
}

TEST(SafetensorsTest, RefusesTheMarksOfALaterVersion) {
  const auto parse = [](const std::string& metadata) {
    return ParseSafetensors(SafetensorsFile(
        R"({"t":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"__metadata__":)" + metadata + "}",
        "x"));
  };
  EXPECT_OK(parse(R"({"argand.version":"1","note":"\"[[[[[[[[[[[[[[[[[[[["})"));
  EXPECT_THAT(parse(R"({"argand.version":"2"})"), FailsWith("this runtime reads version 1"));
  EXPECT_THAT(parse(R"({"argand.dtype.t":"c32"})"), FailsWith("unknown to this runtime"));
}

TEST(DataFileTest, RefusesAWrongKindOfFileWithoutReadingItAll) {
  EXPECT_THAT(ReadSafetensors("/dev/zero"), FailsWith("/dev/zero: this is not a safetensors file"));
  const ScratchDirectory directory;
  const std::string path = directory / "model.pt";
  ASSERT_OK(WriteFileAtomically(path, "PK\3\4 and so on"));
  std::filesystem::resize_file(path, int64_t{1} << 40);
  EXPECT_THAT(ReadNpy(path), FailsWith("model.pt: this is not an .npy file, but a zip archive"));
  EXPECT_THAT(ReadFile(path), FailsWith("model.pt: Cannot allocate memory"));
}

TEST(ConvertStoredTest, RoundsButLosesNothingElse) {
  const auto doubles = [](double a, double b) { return Array::Of<double>({2}, {a, b}); };
  EXPECT_EQ(ConvertStored(doubles(0.1, -INFINITY), DType::kF32).value(),
            Array::Of<float>({2}, {0.1F, -INFINITY}));
  EXPECT_EQ(ConvertStored(doubles(0, 1), DType::kBool).value(),
            Array::Of<bool>({2}, {false, true}));
  EXPECT_THAT(ConvertStored(doubles(1, 1e39), DType::kF32), FailsWith("1 is too large for f32"));
  EXPECT_THAT(ConvertStored(Array::Scalar(C128(INFINITY, 1e39)), DType::kC64), FailsWith("large"));
  EXPECT_THAT(ConvertStored(doubles(1, 2.5), DType::kI64), FailsWith("2.5 is no i64"));
  EXPECT_THAT(ConvertStored(doubles(1, NAN), DType::kI64), FailsWith("nan is no i64"));
  EXPECT_THAT(ConvertStored(doubles(1, 256), DType::kU8), FailsWith("the value 256"));
}

TEST(SafetensorsTest, RefusesNamesThatItCannotStore) {
  EXPECT_THAT(SerialiseSafetensors({{"\xff", Array()}}), FailsWith("UTF-8"));
  EXPECT_THAT(SerialiseSafetensors({{"__metadata__", Array()}}), FailsWith("cannot be named"));
}

TEST(NpyTest, ReadsEachVersion) {
  const Array array = Array::Of<double>({2}, {1.5, -2});
  for (char version : {1, 2, 3}) {
    EXPECT_EQ(ParseNpy(NpyFile(NpyHeader("<f8", "(2,)"), BytesOf(array), version)).value(), array);
  }
  EXPECT_THAT(ParseNpy(NpyFile("", "", 4)), FailsWith("version 4"));
}

TEST(NpyTest, ReadsScalarsEmptyArraysAndLooseBooleans) {
  EXPECT_EQ(ParseNpy(NpyFile(NpyHeader("|b1", "()"), "\7")).value(), Array::Scalar(true));
  EXPECT_EQ(ParseNpy(NpyFile(NpyHeader("<i4", "(0, 3)", "True"), "")).value(),
            Array(DType::kI32, {0, 3}));
}

TEST(NpyTest, ReordersFortranAxes) {
  // The value at [i, j, k] is 6 i + 2 j + k, and i varies fastest in the file.
  const std::string data = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
  EXPECT_EQ(ParseNpy(NpyFile(NpyHeader("|u1", "(2, 3, 2)", "True"), data)).value(),
            Array::Of<uint8_t>({2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

TEST(NpyTest, SwapsEachPartOfABigEndianComplexNumber) {
  const std::string data("\x3f\x80\0\0\xc0\0\0\0", 8);
  EXPECT_EQ(ParseNpy(NpyFile(NpyHeader(">c8", "()"), data)).value(), Array::Scalar(C64(1, -2)));
}

TEST(NpyTest, RefusesDamagedAndForeignFiles) {
  const std::string bytes = NpyFile(NpyHeader("|u1", "(3,)"), "abc");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(ParseNpy(bytes.substr(0, size)), FailsWith("truncated"));
  }
  EXPECT_THAT(ParseNpy(NpyFile(NpyHeader("|O", "(1,)"), "")),
              FailsWith("no dtype for NumPy's '|O'"));
  EXPECT_THAT(ParseNpy(NpyFile("{'descr': [('a', '<f4')]}", "")), FailsWith("records"));
  EXPECT_THAT(ParseNpy(NpyFile(NpyHeader("<f4", "(x,)"), "")), FailsWith("no valid 'shape'"));
  EXPECT_THAT(ParseNpy(NpyFile(NpyHeader("<f4", "(-1,)"), "")), FailsWith("has a negative size"));
  EXPECT_THAT(ParseNpy(NpyFile(NpyHeader("<f4", "(1000000000000,)"), "")),
              FailsWith("the file has 0"));
}

}  // namespace
}  // namespace argand
