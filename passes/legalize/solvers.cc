// Poses each solver for the kernel or the routine that is to run it. LAPACK runs on one thread, so
// a large factorisation is cut into blocks, and most of its work goes to matmuls.
//
//   cholesky([[A, .], [B, C]])   =>   L = cholesky(A); M = B L⁻ᴴ; [[L, .], [M, cholesky(C - M Mᴴ)]]
//   lu(x)   =>   transpose(lu {by_columns}(transpose(x)))
#include "ir/solvers.h"

#include <numbers>

#include "llvm/ADT/TypeSwitch.h"

#include "passes/rewriting.h"
#include "passes/target/matrix_exp.h"
#include "passes/target/solver_choice.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_LEGALIZESOLVERS
#include "passes/passes.h.inc"

namespace {

using ir::Vals;

// Each part of the right-hand side becomes a matrix of the batch.
Val InColumnChunks(mlir::Operation* op, Vals operands) {
  const Val b = operands[1];
  const int64_t axis = b.rank() - 2;
  const int64_t width = llvm::divideCeilSigned(ColumnsOf(b), ColumnChunks(op));
  const Val parts = MoveAxis(Cut(b, axis + 1, width, b.Scalar(0)), axis + 1, axis);
  for (Val& x : operands) x = AlongWholeAxis(Regroup(x, axis, 0, 1), axis, parts.shape()[axis]);
  operands[1] = parts;
  const Val solved = b.builder().Remake(op, operands);
  return Join(MoveAxis(solved, axis, axis + 1), axis + 1, ColumnsOf(b));
}

Val ByTriangles(Val factors, Val b, Val pivots, bool adjoint) {
  if (!adjoint) b = SwapRows(b, pivots, /*undo=*/false, /*resident=*/true);
  for (const bool upper : {adjoint, !adjoint}) {
    b = SolveTriangular(factors, {.upper = upper, .unit = !upper}, b, adjoint);
  }
  return adjoint ? SwapRows(b, pivots, /*undo=*/true, /*resident=*/true) : b;
}

// Where a factorisation is cut in two, or 0 if it stays whole.
int64_t HalfOf(mlir::Operation* op, int64_t largest_whole, const Target& target) {
  const int64_t side = std::ranges::min(ir::ShapeOf(op->getOperand(0)).take_back(2));
  const bool idles_cores = target.Has(Library::kLapack) && ir::MatrixCount(op) < target.cores;
  return idles_cores && side > largest_whole ? side / 32 * 16 : 0;
}

Val FirstFailure(Val first, Val second, int64_t offset) {
  return Select(NotEqual(first, 0) | Equal(second, 0), first, second + offset);
}

Vals CholeskyByHalves(Val x, int64_t h) {
  const int64_t rest = RowsOf(x) - h;
  const Vals first = Cholesky(Columns(Rows(x, 0, h), 0, h));
  const Val turned = SolveTriangular(first[0], {}, Adjoint(Columns(Rows(x, h, rest), 0, h)));
  const Vals last = Cholesky(Columns(Rows(x, h, rest), h, rest) - Matmul(Adjoint(turned), turned));
  return {Above(Pad(first[0], x.rank() - 1, 0, rest), Beside(Adjoint(turned), last[0])),
          FirstFailure(first[1], last[1], h)};
}

Vals LuByHalves(Val x, int64_t h) {
  const int64_t rest = RowsOf(x) - h;
  const auto swapped = [](Val rows, Val pivots) {
    return SwapRows(rows, pivots, /*undo=*/false, /*resident=*/true);
  };
  const Vals left = Lu(Columns(x, 0, h));
  const Val right = swapped(Columns(x, h, ColumnsOf(x) - h), left[1]);
  const Val corner = Rows(left[0], 0, h), below = Rows(left[0], h, rest);
  const Val top = SolveTriangular(corner, {.unit = true}, Rows(right, 0, h));
  const Vals last = Lu(Rows(right, h, rest) - Matmul(below, top));
  return {Above(Beside(corner, top), Beside(swapped(below, last[1]), last[0])),
          ir::Concat({left[1], last[1] + h}, x.rank() - 2), FirstFailure(left[2], last[2], h)};
}

// A matrix, and perhaps its derivative in a direction.
Vals Product(llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b) {
  Vals product = {Matmul(a[0], b[0])};
  if (a.size() > 1) product.push_back(Matmul(a[0], b[1]) + Matmul(a[1], b[0]));
  return product;
}

Vals ExpSeries(const Vals& x) {
  llvm::SmallVector<Vals> powers = {x};
  while (std::ssize(powers) < kExpPowers) powers.push_back(Product(powers.back(), x));
  const int64_t degree = ExpDegree(x[0].dtype());
  Vals sum = llvm::map_to_vector<4>(powers.back(), [&](Val y) { return y * ExpTerm(degree); });
  for (int64_t first = degree - kExpPowers; first >= 0; first -= kExpPowers) {
    for (auto [part, y] : llvm::enumerate(sum)) {
      for (int64_t i = kExpPowers - 1; i > 0; --i) y = y + powers[i - 1][part] * ExpTerm(first + i);
    }
    sum[0] = WithDiagonal(sum[0], sum[0] + ExpTerm(first));
    if (first > 0) sum = Product(sum, powers.back());
  }
  return sum;
}

Val ExpByProducts(Vals x) {
  const auto any_left = [](Val counts) {
    return Reshape(Reduce(Reduction::kMax, Reshape(counts, counts.size()), 0), {}) > 0;
  };
  const int64_t rank = x[0].rank();
  const Val norm = Reduce(Reduction::kMax, Sum(Abs(x[0]), rank - 2), rank - 1);
  const Val bounded = Min(norm, LargestNorm(norm.dtype()));
  const Val needed = Floor(Log(bounded / kExpRadius) * std::numbers::log2e) + 1;
  const Val squarings = Select(needed > 0, needed, 0);
  for (Val& part : x) part = part * Pow(2, -squarings);
  ir::Values carries = {any_left(squarings).value(), squarings.value()};
  for (Val part : ExpSeries(x)) carries.push_back(part.value());
  ir::Builder& builder = norm.builder();
  ir::WhileLoopOp loop =
      CreateWhileLoop(builder, carries, {}, [&](ir::Builder& body, mlir::ValueRange arguments) {
        const Val left = body(arguments[1]);
        const auto parts = llvm::map_to_vector(arguments.drop_front(2), std::ref(body));
        ir::Values next = {any_left(left - 1).value(), (left - 1).value()};
        for (auto [square, part] : llvm::zip_equal(Product(parts, parts), parts)) {
          next.push_back(Select(left > 0, square, part).value());
        }
        return next;
      });
  return builder(loop.getResults().back());
}

Vals WithTransposed(Vals results, size_t matrix) {
  results[matrix] = Transpose(results[matrix]);
  return results;
}

// Gives nothing where the op is fine as it is.
Vals Legalize(ir::Builder& builder, mlir::Operation* op, const Target& target) {
  constexpr int64_t kLargestCholesky = 256, kLargestLu = 384;
  const Vals operands = llvm::map_to_vector<4>(op->getOperands(), std::ref(builder));
  if (PrefersKernel(op, target)) {
    return ColumnChunks(op) > 1 ? Vals{InColumnChunks(op, operands)} : Vals();
  }
  if (ir::IsByColumns(op) || ir::IsResident(op)) return {};
  const Val x = operands.front();
  return llvm::TypeSwitch<mlir::Operation*, Vals>(op)
      .Case([&](ir::CholeskyOp) {
        const int64_t half = HalfOf(op, kLargestCholesky, target);
        return half > 0 ? CholeskyByHalves(x, half) : Vals();
      })
      .Case([&](ir::LuOp) {
        const int64_t half = HalfOf(op, kLargestLu, target);
        return half > 0 ? LuByHalves(x, half) : WithTransposed(Lu(Transpose(x), true), 0);
      })
      .Case([&](ir::LuSolveOp solve) {
        return Vals{ByTriangles(x, operands[1], operands[2], solve.getAdjoint())};
      })
      .Case([&](ir::HouseholderOp) { return WithTransposed(Householder(Transpose(x), true), 0); })
      .Case([&](ir::EigOp eig) {
        // cuSOLVER would leave a real matrix's vectors packed in pairs.
        const DType dtype =
            target.Has(Library::kCusolver) ? ir::DTypeOf(eig.getValues()) : x.dtype();
        return WithTransposed(Eig(Transpose(Convert(x, dtype)), true), 1);
      })
      .Case([&](ir::MatrixExpOp) { return Vals{ExpByProducts(operands)}; })
      .Default(Vals());
}

// cuSOLVER takes a NaN for a positive number, and leaves it on the factor's diagonal.
void CountNanAsFailure(ir::CholeskyOp op) {
  if (op.getMayMissNan()) return;
  op.setMayMissNan(true);
  ir::Builder builder(op);
  builder.setInsertionPointAfter(op);
  const auto uses = UsesOf(op.getInfo());
  const Val factor = builder(op.getFactor()), info = builder(op.getInfo());
  const int64_t n = RowsOf(factor), axis = factor.rank() - 2;
  const Val diagonal = Narrow(Regroup(factor, axis, 2, n * n), axis, 0, n, n + 1);
  const Val orders = Convert(builder.Iota(diagonal.shape(), axis), info.dtype()) + 1;
  const Val failures = Select(NotEqual(diagonal, diagonal), orders, n + 1);
  const Val first = Reshape(Reduce(Reduction::kMin, failures, axis), info.shape());
  const Val earlier = Select((first <= n) & (Equal(info, 0) | (first < info)), first, info);
  for (mlir::OpOperand* use : uses) use->set(earlier.value());
}

struct LegalizeSolvers : TargetPass<impl::LegalizeSolversBase<LegalizeSolvers>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (mlir::Operation* op : ir::UnfusedOps<ir::Primitive>(getOperation())) {
        if (!ir::IsSolver(op)) continue;
        ir::Builder builder(op);
        const Vals results = Legalize(builder, op, target().For(op));
        if (results.empty()) continue;
        op->replaceAllUsesWith(llvm::map_to_vector(results, std::mem_fn(&Val::value)));
        op->erase();
        has_changed = true;
      }
    }
    for (ir::CholeskyOp op : ir::UnfusedOps<ir::CholeskyOp>(getOperation())) {
      const Target machine = target().For(op);
      if (machine.Has(Library::kCusolver) && !PrefersKernel(op, machine)) CountNanAsFailure(op);
    }
  }
};

}  // namespace
}  // namespace argand::passes
