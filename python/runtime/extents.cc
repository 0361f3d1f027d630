// Tells whether a call's tensors share memory with those that a step holds.
#include <algorithm>
#include <vector>

#include "python/runtime/bindings.h"
#include "python/runtime/dlpack.h"

namespace argand::python {
namespace {

// From a tensor's first byte to just past its last. PyTorch has no negative strides.
struct Extent {
  uintptr_t start, stop;
};

Extent ExtentOf(nb::handle tensor) {
  const TensorView view(tensor);
  const auto start = reinterpret_cast<uintptr_t>(view.data());
  int64_t span = ElementCount(view.shape());
  if (span > 0 && !view.strides().empty()) {
    span = 1;
    for (size_t axis = 0; axis < view.shape().size(); ++axis) {
      span += (view.shape()[axis] - 1) * view.strides()[axis];
    }
  }
  return {start, start + static_cast<uintptr_t>(span) * view.raw().dtype.bits / 8};
}

class Extents {
 public:
  explicit Extents(const nb::iterable& tensors) {
    for (const nb::handle tensor : tensors) extents_.push_back(ExtentOf(tensor));
    std::ranges::sort(extents_, {}, &Extent::start);
    for (size_t i = 1; i < extents_.size(); ++i) {
      extents_[i].stop = std::max(extents_[i].stop, extents_[i - 1].stop);
    }
  }

  bool OverlapsAny(const nb::list& values, const nb::tuple& positions) const {
    return std::any_of(positions.begin(), positions.end(), [&](nb::handle position) {
      return Overlaps(values[nb::cast<size_t>(position)]);
    });
  }

 private:
  bool Overlaps(nb::handle tensor) const {
    const auto [start, stop] = ExtentOf(tensor);
    const auto after = std::ranges::lower_bound(extents_, stop, {}, &Extent::start);
    return start < stop && after != extents_.begin() && start < std::prev(after)->stop;
  }

  // By their starts. Each stops where the farthest so far does.
  std::vector<Extent> extents_;
};

}  // namespace

void BindExtents(nb::module_& module) {
  nb::class_<Extents>(module, "Extents", "The memory of many tensors, as it is now.")
      .def(nb::init<const nb::iterable&>(), "tensors"_a)
      .def("overlaps_any", &Extents::OverlapsAny, "values"_a, "positions"_a,
           "Whether it overlaps a tensor at one of these positions.");
}

}  // namespace argand::python
