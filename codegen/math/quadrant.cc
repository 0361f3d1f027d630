#include "codegen/math/quadrant.h"

#include <cmath>
#include <cstdint>
#include <iterator>
#include <numbers>

#include "llvm/ADT/Sequence.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/SymbolTable.h"

#include "codegen/math/coefficients.h"
#include "codegen/math/double_word.h"

namespace argand::codegen {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

constexpr char kFunctionName[] = "argand_reduce_huge_angle";
constexpr char kTableName[] = "argand_two_over_pi";

// Cody and Waite: subtracts n pi/2 part by part. Whenever a step cancels, it is exact.
Quadrant ReduceOrdinary(Val x) {
  // Adding this rounds to an integer and leaves that in the sum's low bits.
  double shifter = std::ldexp(1.5, x.fraction_bits());
  Val shifted = Fma(x, 2 * std::numbers::inv_pi, shifter);
  Val n = shifted - shifter;
  Val r = x;
  for (int part = 0; part < 3; ++part) r = Fma(n, -x.Term(kHalfPiParts, part), r);
  return {Bits(shifted), r};
}

// Up to here three parts of pi/2 suffice even for the floats nearest to its multiples.
double OrdinaryLimit(Val x) { return x.ByPrecision(0x1p18, 0x1p40); }

// The 64 bits of kTwoOverPiWords that start `position` bits into it.
Val TwoOverPiBits(mlir::LLVM::GlobalOp table, Val position) {
  mlir::ImplicitLocOpBuilder& builder = position.builder();
  mlir::Value base = mlir::LLVM::AddressOfOp::create(builder, table);
  auto word = [&](Val index) {
    mlir::Value address = mlir::LLVM::GEPOp::create(builder, base.getType(), index.type(), base,
                                                    mlir::ValueRange{index.value()});
    return index.Emit<mlir::LLVM::LoadOp>(index.type(), address);
  };
  Val index = position >> 6;
  Val shift = position & 63;
  return (word(index) << shift) | (word(index + 1) >> 1 >> (63 - shift));
}

Val HighProduct(Val a, Val b) {
  return {a.builder(), arith::MulUIExtendedOp::create(a.builder(), a.value(), b.value()).getHigh()};
}

Val ToDouble(Val integer) {
  return integer.Emit<arith::SIToFPOp>(integer.builder().getF64Type(), integer.value());
}

// Payne and Hanek, for a scalar f64 x = m 2^e >= 1 with an integer m. The bits of 2/pi above
// 2^(1-e) add only multiples of 4 to x 2/pi, so the next 192 give it modulo 4, in fixed point with
// 126 fractional bits. No double cancels more than 62 of them.
Quadrant ReduceHuge(Val x, mlir::LLVM::GlobalOp table) {
  Val m = (Bits(x) & x.fraction_mask()) | (x.fraction_mask() + 1);
  Val e = (Bits(x) >> x.fraction_bits()) - (x.exponent_bias() + x.fraction_bits());
  Val first = TwoOverPiBits(table, e + 62);
  Val second = TwoOverPiBits(table, e + 126);
  Val third = TwoOverPiBits(table, e + 190);
  auto low_sum = arith::AddUIExtendedOp::create(x.builder(), (m * second).value(),
                                                HighProduct(m, third).value());
  Val low(x.builder(), low_sum.getSum());
  Val carry = m.Emit<arith::ExtUIOp>(m.type(), low_sum.getOverflow());
  Val high = m * first + HighProduct(m, second) + carry;

  // The signed distance from the nearest integer, in three pieces that each fit a double.
  Val n = (high + (int64_t{1} << 61)) >> 62;
  Val top = ToDouble((high - (n << 62)) & ~int64_t{0x3ff}) * 0x1p-62;
  Val middle = ToDouble(((high & 0x3ff) << 42) | (low >> 22)) * 0x1p-104;
  Val bottom = ToDouble(low & 0x3fffff) * 0x1p-126;
  auto [turns, error] = OrderedSum(top, middle);
  DoubleWord r = DoubleWord{turns, error + bottom} * DoubleWordConstant(x, kHalfPiParts);
  // x * 0 is NaN for an infinite x.
  return {n, Fma(x, 0, r.high + r.low)};
}

mlir::LLVM::GlobalOp DefineTable(mlir::ImplicitLocOpBuilder& builder) {
  constexpr int64_t kWords = std::size(kTwoOverPiWords);
  mlir::Type word = builder.getI64Type();
  auto words = mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({kWords}, word),
                                            llvm::ArrayRef(kTwoOverPiWords));
  return mlir::LLVM::GlobalOp::create(builder, mlir::LLVM::LLVMArrayType::get(word, kWords),
                                      /*isConstant=*/true, mlir::LLVM::Linkage::Internal,
                                      kTableName, words);
}

// ReduceHuge as a function from f64 to {i64, f64}.
mlir::LLVM::LLVMFuncOp FindOrDefineFunction(mlir::Operation* user) {
  mlir::Operation* module = mlir::SymbolTable::getNearestSymbolTable(user);
  if (mlir::Operation* known = mlir::SymbolTable::lookupSymbolIn(module, kFunctionName)) {
    return mlir::cast<mlir::LLVM::LLVMFuncOp>(known);
  }
  auto builder =
      mlir::ImplicitLocOpBuilder::atBlockBegin(module->getLoc(), &module->getRegion(0).front());
  mlir::LLVM::GlobalOp table = DefineTable(builder);
  mlir::Type f64 = builder.getF64Type();
  auto pair =
      mlir::LLVM::LLVMStructType::getLiteral(builder.getContext(), {builder.getI64Type(), f64});
  auto function = mlir::LLVM::LLVMFuncOp::create(builder, kFunctionName,
                                                 mlir::LLVM::LLVMFunctionType::get(pair, f64),
                                                 mlir::LLVM::Linkage::Internal);
  function.setNoInline(true);
  function.setNoUnwind(true);

  builder.setInsertionPointToStart(function.addEntryBlock(builder));
  auto [n, r] = ReduceHuge({builder, function.getArgument(0)}, table);
  mlir::Value result = mlir::LLVM::PoisonOp::create(builder, pair);
  result =
      mlir::LLVM::InsertValueOp::create(builder, result, n.value(), llvm::ArrayRef<int64_t>{0});
  result =
      mlir::LLVM::InsertValueOp::create(builder, result, r.value(), llvm::ArrayRef<int64_t>{1});
  mlir::LLVM::ReturnOp::create(builder, result);
  return function;
}

// For a scalar of either precision.
Quadrant CallReduceHuge(mlir::LLVM::LLVMFuncOp function, Val x) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  bool single = x.width() == 32;
  Val wide = single ? x.Emit<arith::ExtFOp>(builder.getF64Type(), x.value()) : x;
  mlir::Value pair = mlir::LLVM::CallOp::create(builder, function, wide.value()).getResult();
  Val n = x.Emit<mlir::LLVM::ExtractValueOp>(pair, llvm::ArrayRef<int64_t>{0});
  Val r = x.Emit<mlir::LLVM::ExtractValueOp>(pair, llvm::ArrayRef<int64_t>{1});
  if (!single) return {n, r};
  return {n.Emit<arith::TruncIOp>(builder.getI32Type(), n.value()),
          r.Emit<arith::TruncFOp>(x.type(), r.value())};
}

Val Broadcast(Val scalar, Val model) {
  return scalar.Emit<mlir::vector::BroadcastOp>(model.type(), scalar.value());
}

Val LaneNumbers(Val integers) {
  auto type = mlir::cast<mlir::VectorType>(integers.type());
  llvm::SmallVector<llvm::APInt> numbers;
  for (int64_t lane : llvm::seq(type.getNumElements()))
    numbers.emplace_back(integers.width(), lane);
  return integers.Emit<arith::ConstantOp>(mlir::DenseElementsAttr::get(type, numbers));
}

// Replaces the `huge` lanes of `ordinary`, in a loop so that the code has one call. Masks pick the
// lane, because a variable index would put the vector in a GPU's local memory.
Quadrant ReduceHugeLanes(mlir::LLVM::LLVMFuncOp function, Val x, Val huge, Quadrant ordinary) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  auto type = mlir::cast<mlir::VectorType>(x.type());
  auto index = [&](int64_t number) -> mlir::Value {
    return arith::ConstantIntOp::create(builder, number, x.width());
  };
  Val arguments = Bits(Select(huge, x, OrdinaryLimit(x)));
  auto loop = scf::ForOp::create(
      builder, index(0), index(type.getNumElements()), index(1),
      mlir::ValueRange{ordinary.n.value(), ordinary.r.value()},
      [&](mlir::OpBuilder&, mlir::Location, mlir::Value lane, mlir::ValueRange carried) {
        Val is_lane = LaneNumbers(arguments) == Broadcast({builder, lane}, arguments);
        Val argument = x.Emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR,
                                                         Select(is_lane, arguments, 0).value());
        auto [n, r] = CallReduceHuge(function, FromBits(argument));
        Val all_n = Select(is_lane & huge, Broadcast(n, arguments), Val(builder, carried[0]));
        Val all_r = Select(is_lane & huge, Broadcast(r, x), Val(builder, carried[1]));
        scf::YieldOp::create(builder, mlir::ValueRange{all_n.value(), all_r.value()});
      });
  return {{builder, loop.getResult(0)}, {builder, loop.getResult(1)}};
}

// Keeps the branch, and the spills around its call, off the fast path.
Val Unlikely(Val condition) {
  return condition.Emit<mlir::LLVM::ExpectOp>(condition.value(),
                                              condition.IntegerConstant(0).value());
}

}  // namespace

Quadrant ReduceToQuadrant(Val x) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  Quadrant ordinary = ReduceOrdinary(x);
  Val huge = x > OrdinaryLimit(x);
  auto branch = scf::IfOp::create(builder, mlir::TypeRange{ordinary.n.type(), x.type()},
                                  Unlikely(Any(huge)).value(), /*withElseRegion=*/true);
  mlir::OpBuilder::InsertionGuard guard(builder);
  auto yield = [&](Quadrant result) {
    scf::YieldOp::create(builder, mlir::ValueRange{result.n.value(), result.r.value()});
  };
  builder.setInsertionPointToStart(branch.thenBlock());
  mlir::LLVM::LLVMFuncOp function = FindOrDefineFunction(branch);
  bool is_vector = mlir::isa<mlir::VectorType>(x.type());
  yield(is_vector ? ReduceHugeLanes(function, x, huge, ordinary) : CallReduceHuge(function, x));
  builder.setInsertionPointToStart(branch.elseBlock());
  yield(ordinary);
  return {{builder, branch.getResult(0)}, {builder, branch.getResult(1)}};
}

}  // namespace argand::codegen
