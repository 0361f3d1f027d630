#include "tests/ir/known_values.h"

namespace argand::ir {
namespace {

Array Tensor(const Shape& shape, const std::vector<double>& values) {
  return Array::Of(shape, values);
}

Array OneToSix() { return Tensor({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(InterpretTensorOpsTest, ConstantsExpandSplatsAndPackedBools) {
  EXPECT_TRUE(Gives("constant dense<(1.0, -0.0)>", {}, C64s({{1, -0.0}, {1, -0.0}})));
  EXPECT_TRUE(Gives("constant dense<[true, false, true]>", {}, Bools({true, false, true})));
  EXPECT_TRUE(Gives("constant dense<>", {}, F32s({})));
}

TEST(InterpretTensorOpsTest, IotaCountsAlongOneAxis) {
  EXPECT_TRUE(Gives("iota along 0", {}, Array::Of<int64_t>({2, 3}, {0, 0, 0, 1, 1, 1})));
  EXPECT_TRUE(Gives("iota along 1", {}, Array::Of<int64_t>({2, 3}, {0, 1, 2, 0, 1, 2})));
}

TEST(InterpretTensorOpsTest, ReshapeKeepsRowMajorOrder) {
  EXPECT_TRUE(Gives("reshape %a", {OneToSix()}, Tensor({3, 2}, {1, 2, 3, 4, 5, 6})));
  EXPECT_TRUE(Gives("reshape %a", {F64s({-0.0})}, Array::Scalar(-0.0)));
}

TEST(InterpretTensorOpsTest, BroadcastAlignsFromTheLastAxis) {
  EXPECT_TRUE(
      Gives("broadcast %a", {Tensor({2, 1}, {1, 2})}, Tensor({2, 2, 2}, {1, 1, 2, 2, 1, 1, 2, 2})));
  EXPECT_TRUE(Gives("broadcast %a", {F64s({1})}, F64s({})));
}

TEST(InterpretTensorOpsTest, TransposeNamesTheSourceOfEachAxis) {
  EXPECT_TRUE(Gives("transpose %a [2, 0, 1]", {Tensor({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7})},
                    Tensor({2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7})));
  EXPECT_TRUE(Gives("transpose %a [1, 0]", {Tensor({2, 0}, {})}, Tensor({0, 2}, {})));
}

TEST(InterpretTensorOpsTest, SliceStepsInBothDirections) {
  EXPECT_TRUE(Gives("slice %a from [1, 0] by [-1, 2]", {OneToSix()}, Tensor({2, 2}, {4, 6, 1, 3})));
  EXPECT_TRUE(Gives("slice %a from [1, 1] by [9223372036854775807, 1]", {OneToSix()},
                    Tensor({1, 2}, {5, 6})));
  EXPECT_TRUE(Gives("slice %a from [9, 0] by [1, 1]", {OneToSix()}, Tensor({0, 3}, {})));
}

TEST(InterpretTensorOpsTest, ConcatInterleavesRowsAndPromotes) {
  EXPECT_TRUE(Gives("concat %a, %b, %c along 1",
                    {Array::Of<int32_t>({2, 1}, {7, 8}), Tensor({2, 0}, {}), OneToSix()},
                    Tensor({2, 4}, {7, 1, 2, 3, 8, 4, 5, 6})));
}

TEST(InterpretTensorOpsTest, ReductionsKeepTheirAxes) {
  EXPECT_TRUE(Gives("reduce sum %a over [0]", {OneToSix()}, Tensor({1, 3}, {5, 7, 9})));
  EXPECT_TRUE(Gives("reduce prod %a over [1]", {OneToSix()}, Tensor({2, 1}, {6, 120})));
  EXPECT_TRUE(Gives("reduce max %a over [0, 1]", {OneToSix()}, Tensor({1, 1}, {6})));
  EXPECT_TRUE(Gives("reduce min %a over [0]", {I32s({2, -3})}, I32s({-3})));
  EXPECT_TRUE(Gives("reduce prod %a over [0]", {C64s({{3, 4}, {1, 2}})}, C64s({{-5, 10}})));
}

TEST(InterpretTensorOpsTest, ReductionsOfSpecialValues) {
  const Array x = Tensor({3, 2}, {kNaN, 1, -0.0, 0, -kInf, -kInf});
  EXPECT_TRUE(Gives("reduce max %a over [1]", {x}, Tensor({3, 1}, {kNaN, 0, -kInf})));
  EXPECT_TRUE(Gives("reduce min %a over [1]", {x}, Tensor({3, 1}, {kNaN, -0.0, -kInf})));
  EXPECT_TRUE(Gives("reduce sum %a over [0]", {F64s({})}, F64s({0})));
  EXPECT_TRUE(Gives("reduce prod %a over [0]", {F64s({})}, F64s({1})));
}

TEST(InterpretTensorOpsTest, SumsRoundOnlyAtTheEnd) {
  const Array x = F32s({0x1p24, 1, 1});
  EXPECT_TRUE(Gives("reduce sum %a over [0]", {x}, F32s({0x1p24 + 2})));
  EXPECT_TRUE(Gives("reduce sum %a over [0]", {I64s({INT64_MAX, -1})}, I64s({INT64_MAX - 1})));
}

TEST(InterpretTensorOpsTest, MergeJoinsNeighbouringRuns) {
  EXPECT_TRUE(Gives("merge %a along 0 run 2 ways 2", {I64s({4, 9, -1, 7, 2, 8, 3})},
                    I64s({-1, 4, 7, 9, 2, 3, 8})));
}

TEST(InterpretTensorOpsTest, MatmulContractsWithinEachBatch) {
  EXPECT_TRUE(Gives("matmul %a, %b", {OneToSix(), Tensor({3, 2}, {1, 0, 0, 1, 10, 100})},
                    Tensor({2, 2}, {31, 302, 64, 605})));
  EXPECT_TRUE(Gives("matmul %a, %b",
                    {Tensor({2, 1, 2}, {1, 2, 3, 4}), Tensor({2, 2, 1}, {5, 6, 7, 8})},
                    Tensor({2, 1, 1}, {17, 53})));
  EXPECT_TRUE(
      Gives("matmul %a, %b", {Tensor({2, 0}, {}), Tensor({0, 1}, {})}, Tensor({2, 1}, {0, 0})));
}

TEST(InterpretTensorOpsTest, MatmulConjugatesNothing) {
  const Array a = Array::Of<C64>({2, 2}, {{1, 1}, 2, 0, {0, 1}});
  const Array x = Array::Of<C64>({2, 1}, {{1, -1}, {0, 1}});
  EXPECT_TRUE(Gives("matmul %a, %b", {a, x}, Array::Of<C64>({2, 1}, {{2, 2}, -1})));
}

}  // namespace
}  // namespace argand::ir
