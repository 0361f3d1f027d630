#include "support/array.h"

#include <bit>
#include <cmath>

#include "tests/support/status_matchers.h"

namespace argand {
namespace {

template <typename T>
uint16_t BitsOf(double value) {
  return std::bit_cast<uint16_t>(T(value));
}

TEST(NarrowFloatTest, RoundsToNearestEven) {
  EXPECT_EQ(BitsOf<Float16>(1), 0x3c00);
  EXPECT_EQ(BitsOf<Float16>(-0.0), 0x8000);
  EXPECT_EQ(BitsOf<Float16>(2049), 0x6800);
  EXPECT_EQ(BitsOf<Float16>(2051), 0x6802);
  EXPECT_EQ(BitsOf<Float16>(65519), 0x7bff);
  EXPECT_EQ(BitsOf<Float16>(65520), 0x7c00);
  EXPECT_EQ(BitsOf<Float16>(0x1p-24), 0x0001);
  EXPECT_EQ(BitsOf<Float16>(0x1p-25), 0x0000);
  EXPECT_EQ(BitsOf<BFloat16>(257), 0x4380);
  EXPECT_EQ(BitsOf<BFloat16>(1e300), 0x7f80);
}

TEST(NarrowFloatTest, EveryNumberSurvivesWidening) {
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const auto value = static_cast<double>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    ASSERT_EQ(std::isnan(value), (bits & 0x7fff) > 0x7c00);
    if (!std::isnan(value)) ASSERT_EQ(BitsOf<Float16>(value), bits);
  }
}

TEST(ArrayTest, ConvertsWhereOnlyPrecisionIsLost) {
  EXPECT_EQ(*Array::Scalar(0.1).ConvertTo(DType::kF32), Array::Scalar(0.1F));
  EXPECT_EQ(*Array::Scalar(C64(1, 2)).ConvertTo(DType::kC128), Array::Scalar(C128(1, 2)));
  EXPECT_EQ(*Array::Of<uint8_t>({2}, {0, 255}).ConvertTo(DType::kI64),
            Array::Of<int64_t>({2}, {0, 255}));
}

TEST(ArrayTest, RefusesConversionsThatChangeAValue) {
  EXPECT_THAT(Array::Scalar(C64(1, 2)).ConvertTo(DType::kF64), FailsWith("imaginary parts"));
  EXPECT_THAT(Array::Scalar(1.5).ConvertTo(DType::kI64), FailsWith("fractions"));
  EXPECT_THAT(Array::Scalar(int64_t{256}).ConvertTo(DType::kU8), FailsWith("the value 256"));
}

TEST(DTypeTest, RefusesImpossibleSizes) {
  EXPECT_EQ(CheckedByteSize(DType::kC64, Shape{3, 5}), 120);
  EXPECT_EQ(CheckedByteSize(DType::kC64, Shape{3, 0}), 0);
  EXPECT_EQ(CheckedByteSize(DType::kF32, Shape{-1}), std::nullopt);
  EXPECT_EQ(CheckedByteSize(DType::kF32, Shape{0, int64_t{1} << 62}), std::nullopt);
}

}  // namespace
}  // namespace argand
