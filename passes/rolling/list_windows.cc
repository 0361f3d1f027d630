// The end of a list reaches back further than a loop has carries, but shares most of itself with
// that of the trip before.
//
//   a = concat(h0, ..., h23); h24 = f(a); b = concat(h1, ..., h24)
//     =>   b = concat(a[1:], h24)
#include "ir/gradient_flow.h"
#include "passes/rolling/writes.h"

namespace argand::passes {
namespace {

struct Window {
  ir::ConcatOp concat;
  // As they were at first.
  ir::Values parts;
};

class Windows {
 public:
  explicit Windows(mlir::Block& block) : statements_(block) {}

  void Visit(ir::ConcatOp concat) {
    constexpr size_t kMostWindows = 8;
    Window window{concat, concat.getParts()};
    for (Window& earlier : latest_) {
      if (Continue(earlier, window)) break;
    }
    latest_.insert(latest_.begin(), window);
    latest_.truncate(std::min(latest_.size(), kMostWindows));
  }

 private:
  // Returns whether `later` was `earlier` moved on by some parts, at either end.
  bool Continue(Window& earlier, Window& later) const {
    // The same gradients must reach both, or a part that has left would get one of zeros.
    if (SignatureOf(earlier) != SignatureOf(later) ||
        earlier.concat.getAxis() != later.concat.getAxis())
      return false;
    const int64_t axis = later.concat.getAxis();
    const llvm::ArrayRef<mlir::Value> parts = later.parts, before = earlier.parts;
    // Where nothing is fed back, the trips are better independent.
    const auto is_old = [&](mlir::Value x) {
      return statements_.PositionOf(statements_.BaseOf(x).getDefiningOp()) <
             statements_.PositionOf(earlier.concat);
    };
    const bool grows_at_end = is_old(parts.front());
    const auto old = grows_at_end ? parts.take_while(is_old) : parts.drop_until(is_old);
    if (old.size() == parts.size() || old.size() > before.size() ||
        std::ssize(old) < kLeastTrips - 1 ||
        !llvm::equal(old,
                     grows_at_end ? before.take_back(old.size()) : before.take_front(old.size()),
                     [&](mlir::Value a, mlir::Value b) { return statements_.AreEqual(a, b); })) {
      return false;
    }
    int64_t length = 0;
    for (mlir::Value part : old) length += ir::ShapeOf(part)[axis];
    ir::Builder builder(later.concat);
    const int64_t start = grows_at_end ? ir::ShapeOf(earlier.concat)[axis] - length : 0;
    later.concat.getPartsMutable()
        .slice(old.begin() - parts.begin(), old.size())
        .assign(Narrow(builder(earlier.concat), axis, start, length).value());
    return true;
  }

  uint64_t SignatureOf(const Window& window) const {
    return statements_.signatures()[statements_.PositionOf(window.concat)];
  }

  const Statements statements_;
  llvm::SmallVector<Window, 0> latest_;
};

}  // namespace

void CarryListWindows(mlir::Block& block) {
  Windows windows(block);
  for (ir::ConcatOp concat : block.getOps<ir::ConcatOp>()) {
    if (std::ssize(concat.getParts()) >= kLeastTrips && !ir::IsDifferentiatedBy(concat))
      windows.Visit(concat);
  }
}

}  // namespace argand::passes
