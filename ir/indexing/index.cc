#include "ir/indexing/index.h"

#include <numeric>

#include "llvm/Support/MathExtras.h"

namespace argand::ir {

Index Index::Of(int variable, int64_t coefficient) {
  Index index;
  if (coefficient != 0) index.terms_.push_back({variable, coefficient});
  return index;
}

int64_t Index::coefficient(int variable) const {
  const auto term = std::ranges::find(terms_, variable, &Term::variable);
  return term == terms_.end() ? 0 : term->coefficient;
}

Index Index::operator+(const Index& other) const {
  Index sum = *this;
  sum.offset_ += other.offset_;
  for (const Term& term : other.terms_) {
    const auto place = std::ranges::lower_bound(sum.terms_, term.variable, {}, &Term::variable);
    if (place == sum.terms_.end() || place->variable != term.variable) {
      sum.terms_.insert(place, term);
      continue;
    }
    place->coefficient += term.coefficient;
    if (place->coefficient == 0) sum.terms_.erase(place);
  }
  return sum;
}

Index Index::operator*(int64_t factor) const {
  if (factor == 0) return 0;
  Index product = *this;
  product.offset_ *= factor;
  for (Term& term : product.terms_) term.coefficient *= factor;
  return product;
}

IndexSpace::IndexSpace(Axes axes) : axes_(std::move(axes)) {
  for (auto [number, axis] : llvm::enumerate(axes_)) {
    variables_.push_back({.range = {0, axis.extent - 1}, .axes = AxisSet{1} << number});
  }
}

const IndexSpace::Quotient* IndexSpace::QuotientOf(int variable) const {
  const std::optional<Quotient>& quotient = variables_[variable].quotient;
  return quotient ? &*quotient : nullptr;
}

IndexSpace::Range IndexSpace::RangeOf(const Index& index) const {
  Range range{index.offset(), index.offset()};
  for (auto [variable, coefficient] : index.terms()) {
    const auto [low, high] = variables_[variable].range;
    range.low += coefficient * (coefficient > 0 ? low : high);
    range.high += coefficient * (coefficient > 0 ? high : low);
  }
  return range;
}

AxisSet IndexSpace::AxesOf(const Index& index) const {
  AxisSet axes = 0;
  for (const Index::Term& term : index.terms()) axes |= variables_[term.variable].axes;
  return axes;
}

std::optional<int64_t> IndexSpace::StrideOf(const Index& index, int axis) const {
  const int64_t stride = index.coefficient(axis);
  if ((AxesOf(index - Index::Of(axis, stride)) >> axis & 1) != 0) return std::nullopt;
  return stride;
}

std::optional<Shape> IndexSpace::NearOffsets(const Index& index, int axis, int64_t lanes,
                                             int64_t start) const {
  constexpr int64_t kMostStride = 4;
  Shape offsets(lanes);
  for (auto [variable, coefficient] : index.terms()) {
    if ((variables_[variable].axes >> axis & 1) == 0) continue;
    const Quotient own = {Index::Of(axis), 1};
    const Quotient* quotient = variable == axis ? &own : QuotientOf(variable);
    if (quotient == nullptr || quotient->dividend.terms() != own.dividend.terms()) {
      return std::nullopt;
    }
    const int64_t divisor = quotient->divisor, phase = quotient->dividend.offset();
    const bool stays = std::gcd(std::gcd(divisor, phase), start) >= lanes;
    if (start % divisor != 0 && !stays) return std::nullopt;
    for (auto [lane, offset] : llvm::enumerate(offsets)) {
      offset += (static_cast<int64_t>(lane) + phase) / divisor * coefficient;
    }
  }
  const auto [low, high] = std::ranges::minmax(offsets);
  if (high - low > std::min(kMostStride, lanes) * (lanes - 1)) return std::nullopt;
  return offsets;
}

Index IndexSpace::Flat(std::optional<bool> reduced) const {
  Index flat;
  for (auto [number, axis] : llvm::enumerate(axes_)) {
    if (axis.extent == 1 || axis.reduced != reduced.value_or(axis.reduced)) continue;
    flat = flat * axis.extent + Index::Of(number);
  }
  return flat;
}

Index IndexSpace::Divide(const Index& dividend, int64_t divisor) {
  Index whole = llvm::divideFloorSigned(dividend.offset(), divisor);
  for (auto [variable, coefficient] : dividend.terms()) {
    if (coefficient % divisor == 0) whole = whole + Index::Of(variable, coefficient / divisor);
  }
  const Index rest = dividend - whole * divisor;
  const Range bounds = RangeOf(rest);
  const Range range{llvm::divideFloorSigned(bounds.low, divisor),
                    llvm::divideFloorSigned(bounds.high, divisor)};
  if (range.low == range.high) return whole + range.low;

  // ⌊(⌊x/a⌋ + y) / b⌋ is ⌊(x + a·y) / ab⌋: one name for each quotient, and one division.
  for (auto [variable, coefficient] : llvm::reverse(rest.terms())) {
    if (const Quotient* inner = QuotientOf(variable); inner != nullptr && coefficient == 1) {
      return whole + Divide(inner->dividend + (rest - Index::Of(variable)) * inner->divisor,
                            inner->divisor * divisor);
    }
  }
  const auto [known, is_new] = quotients_.try_emplace({rest, divisor}, variables_.size());
  if (is_new) variables_.push_back({range, AxesOf(rest), known->first});
  return whole + Index::Of(known->second);
}

std::vector<Index> IndexSpace::Delinearize(const Index& flat, Dims shape) {
  std::vector<Index> coordinates(shape.size());
  Index outer = flat;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const bool outermost = ElementCount(shape.take_front(axis)) == 1;
    const Index quotient = outermost ? 0 : Divide(outer, shape[axis]);
    if (shape[axis] > 1) coordinates[axis] = outer - quotient * shape[axis];
    outer = quotient;
  }
  return coordinates;
}

Index IndexSpace::Lookup(const void* source, std::vector<Index> at, int64_t size) {
  AxisSet axes = 0;
  for (const Index& index : at) axes |= AxesOf(index);
  const auto [known, is_new] =
      lookups_.try_emplace({source, std::move(at), size}, variables_.size());
  if (is_new) variables_.push_back({.range = {0, size - 1}, .axes = axes});
  return Index::Of(known->second);
}

std::optional<Axes> IndexSpace::Refine(llvm::ArrayRef<Index> indices,
                                       llvm::function_ref<bool(int, int64_t)> may_split) const {
  for (const Index& index : indices) {
    for (const Index::Term& term : index.terms()) {
      const Quotient* quotient = QuotientOf(term.variable);
      if (quotient == nullptr) continue;
      for (auto [number, coefficient] : quotient->dividend.terms()) {
        if (!IsAxis(number)) continue;
        const int64_t period = quotient->divisor / std::gcd(quotient->divisor, coefficient);
        const Axis axis = axes_[number];
        if (period >= axis.extent || axis.extent % period != 0) continue;
        if (may_split && !may_split(number, period)) continue;
        Axes split = axes_;
        split[number].extent = period;
        split.insert(split.begin() + number, {axis.extent / period, axis.reduced});
        return split;
      }
      if (std::optional<Axes> split = Refine(quotient->dividend, may_split)) return split;
    }
  }
  return std::nullopt;
}

Index Linearize(llvm::ArrayRef<Index> coordinates, Dims shape) {
  Index flat;
  for (auto [coordinate, size] : llvm::zip_equal(coordinates, shape)) {
    flat = flat * size + coordinate;
  }
  return flat;
}

}  // namespace argand::ir
