#include <string>

#include "gtest/gtest.h"

#include "tests/codegen/math/math_module.h"

namespace argand {
namespace {

int Count(mlir::ModuleOp module, llvm::StringRef name) {
  int count = 0;
  module.walk([&](mlir::Operation* op) { count += op->getName().getStringRef() == name; });
  return count;
}

TEST(ExpandMathTest, SinAndCosOfOneValueShareTheirReduction) {
  auto module = ParseAndExpand(R"(
    func.func @polar(%x: vector<8xf32>) -> (vector<8xf32>, vector<8xf32>) {
      %cos = math.cos %x : vector<8xf32>
      %sin = math.sin %x : vector<8xf32>
      return %cos, %sin : vector<8xf32>, vector<8xf32>
    })");
  EXPECT_EQ(Count(*module, "llvm.call"), 1);
}

TEST(ExpandMathTest, AReductionIsNotUsedOutsideItsBranch) {
  auto module = ParseAndExpand(R"(
    func.func @either(%x: f64, %condition: i1) -> f64 {
      %result = scf.if %condition -> f64 {
        %sin = math.sin %x : f64
        scf.yield %sin : f64
      } else {
        %cos = math.cos %x : f64
        scf.yield %cos : f64
      }
      return %result : f64
    })");
  EXPECT_EQ(Count(*module, "llvm.call"), 2);
}

TEST(ExpandMathTest, NestedCallsAreAllExpanded) {
  auto module = ParseAndExpand(R"(
    func.func @nested(%x: f32) -> f32 {
      %inner = math.sin %x : f32
      %middle = math.exp %inner : f32
      %outer = math.sin %middle : f32
      return %outer : f32
    })");
  EXPECT_EQ(Count(*module, "math.sin") + Count(*module, "math.exp"), 0);
  EXPECT_EQ(Count(*module, "llvm.call"), 2);
}

TEST(ExpandMathTest, OneFunctionReducesTheHugeAnglesOfAllKernels) {
  auto module = ParseAndExpand(KernelSource("a", "math.sin", 1, "f32") +
                               KernelSource("b", "math.cos", 1, "vector<4xf64>"));
  EXPECT_EQ(Count(*module, "llvm.func"), 3);
  EXPECT_EQ(Count(*module, "llvm.mlir.global"), 1);
}

}  // namespace
}  // namespace argand
