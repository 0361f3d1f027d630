#include "passes/small/digits.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace argand::passes {

Word Among(const Word& word, const Word& other) {
  return llvm::filter_to_vector<8>(word, [&](int x) { return llvm::is_contained(other, x); });
}

Word Without(const Word& word, const Word& other) {
  return llvm::filter_to_vector<8>(word, [&](int x) { return !llvm::is_contained(other, x); });
}

Word Joined(llvm::ArrayRef<Word> words) {
  Word all;
  for (const Word& word : words) llvm::append_range(all, word);
  return all;
}

Word Digits::Add(int64_t size) {
  if (size == 1) return {};
  digits_.push_back({size});
  return {static_cast<int>(digits_.size() - 1)};
}

Word Digits::Spelled(const Word& word) const {
  Word spelled;
  for (int digit : word) {
    const Word& parts = digits_[digit].parts;
    llvm::append_range(spelled, parts.empty() ? Word{digit} : Spelled(parts));
  }
  return spelled;
}

int64_t Digits::SizeOf(const Word& word) const {
  int64_t size = 1;
  for (int digit : word) size *= digits_[digit].size;
  return size;
}

std::optional<llvm::SmallVector<Word>> Digits::Cut(const Word& word, Dims shape) {
  Word rest = llvm::to_vector<8>(llvm::reverse(Spelled(word)));
  llvm::SmallVector<Word> axes;
  for (int64_t missing : shape) {
    Word& axis = axes.emplace_back();
    while (missing > 1) {
      const int digit = rest.pop_back_val();
      const int64_t size = digits_[digit].size;
      if (missing % size == 0) {
        axis.push_back(digit);
        missing /= size;
        continue;
      }
      if (size % missing != 0) return std::nullopt;
      const Word parts = Joined({Add(missing), Add(size / missing)});
      digits_[digit].parts = parts;
      llvm::append_range(rest, llvm::reverse(parts));
    }
  }
  return axes;
}

std::optional<Word> Digits::Through(mlir::Operation* view, const Word& word) {
  auto transpose = dyn_cast<ir::TransposeOp>(view);
  if (!transpose) return word;
  const auto axes = Cut(word, ir::ShapeOf(transpose.getX()));
  if (!axes) return std::nullopt;
  return Joined(mlir::applyPermutation(*axes, transpose.getOrder()));
}

Val Digits::Arrange(Val x, const Word& word, llvm::ArrayRef<Word> axes) const {
  const Word from = Spelled(word), to = Spelled(Joined(axes));
  // Digits that stay neighbours move as one axis.
  Shape sizes, places;
  for (int64_t last = -2; int digit : from) {
    const int64_t place = llvm::find(to, digit) - to.begin();
    if (place != std::exchange(last, place) + 1) {
      sizes.push_back(1);
      places.push_back(place);
    }
    sizes.back() *= digits_[digit].size;
  }
  auto order = llvm::to_vector(llvm::seq(std::ssize(places)));
  std::ranges::sort(order, {}, [&](int64_t axis) { return places[axis]; });
  return Reshape(Transpose(Reshape(x, sizes), order),
                 llvm::map_to_vector(axes, [&](const Word& axis) { return SizeOf(axis); }));
}

}  // namespace argand::passes
