#include "ir/promotion.h"

#include <sstream>

#include "gtest/gtest.h"

namespace argand::ir {
namespace {

// What `torch.result_type` gives in PyTorch 2.16, with a row for each dtype in kAllDTypes' order.
// c32 stands for both of its 16-bit complex types.
constexpr char kEqualStrengths[] = R"(
    bool u8   i32  i64  f16  bf16 f32  f64  c64  c128
    u8   u8   i32  i64  f16  bf16 f32  f64  c64  c128
    i32  i32  i32  i64  f16  bf16 f32  f64  c64  c128
    i64  i64  i64  i64  f16  bf16 f32  f64  c64  c128
    f16  f16  f16  f16  f16  f32  f32  f64  c64  c128
    bf16 bf16 bf16 bf16 f32  bf16 f32  f64  c64  c128
    f32  f32  f32  f32  f32  f32  f32  f64  c64  c128
    f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
    c64  c64  c64  c64  c64  c64  c64  c128 c64  c128
    c128 c128 c128 c128 c128 c128 c128 c128 c128 c128)";

constexpr char kTensorWithZeroDim[] = R"(
    bool u8   i32  i64  f16  bf16 f32  f64  c64  c128
    u8   u8   u8   u8   f16  bf16 f32  f64  c64  c128
    i32  i32  i32  i32  f16  bf16 f32  f64  c64  c128
    i64  i64  i64  i64  f16  bf16 f32  f64  c64  c128
    f16  f16  f16  f16  f16  f16  f16  f16  c32  c32
    bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 c32  c32
    f32  f32  f32  f32  f32  f32  f32  f32  c64  c64
    f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
    c64  c64  c64  c64  c64  c64  c64  c64  c64  c64
    c128 c128 c128 c128 c128 c128 c128 c128 c128 c128)";

// The columns are True, 1, 1.0 and 1j.
constexpr char kWithLiteral[] = R"(
    bool i64  f32  c64
    u8   u8   f32  c64
    i32  i32  f32  c64
    i64  i64  f32  c64
    f16  f16  f16  c32
    bf16 bf16 bf16 c32
    f32  f32  f32  c64
    f64  f64  f64  c128
    c64  c64  c64  c64
    c128 c128 c128 c128)";

constexpr std::array kLiteralDTypes = {DType::kBool, DType::kI64, DType::kF32, DType::kC64};

void ExpectTable(const char* table, Strength row_strength, Strength column_strength,
                 llvm::ArrayRef<DType> columns = kAllDTypes) {
  std::istringstream cells(table);
  for (DType row : kAllDTypes) {
    for (DType column : columns) {
      SCOPED_TRACE(NameOf(row) + " with " + NameOf(column));
      std::string expected;
      cells >> expected;
      if (expected == "c32") expected = "c64";
      const Promotable a = {row, row_strength};
      const Promotable b = {column, column_strength};
      EXPECT_EQ(NameOf(Promote({a, b})), expected);
      EXPECT_EQ(NameOf(Promote({b, a})), expected);
    }
  }
}

TEST(PromotionTest, OperandsOfEqualStrengthMatchPyTorch) {
  ExpectTable(kEqualStrengths, Strength::kTensor, Strength::kTensor);
  ExpectTable(kEqualStrengths, Strength::kZeroDim, Strength::kZeroDim);
}

TEST(PromotionTest, AZeroDimTensorCountsOnlyByItsKind) {
  ExpectTable(kTensorWithZeroDim, Strength::kTensor, Strength::kZeroDim);
}

TEST(PromotionTest, ALiteralIsWeakerThanAnyTensor) {
  ExpectTable(kWithLiteral, Strength::kTensor, Strength::kLiteral, kLiteralDTypes);
  ExpectTable(kWithLiteral, Strength::kZeroDim, Strength::kLiteral, kLiteralDTypes);
}

TEST(PromotionTest, WeakOperandsMeetEachOtherFirst) {
  EXPECT_EQ(
      Promote(
          {{DType::kI32}, {DType::kF64, Strength::kZeroDim}, {DType::kC64, Strength::kLiteral}}),
      DType::kC128);
}

}  // namespace
}  // namespace argand::ir
