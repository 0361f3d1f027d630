// Follows the elements of a tensor through reshapes and transposes, by the digits of their
// positions. A state of three qubits has three binary digits, however it is viewed.
#pragma once

#include "passes/rewriting.h"

namespace argand::passes {

// The digits of a row-major position, the most significant first.
using Word = llvm::SmallVector<int, 8>;

// Those of `word` that are also in `other`, or that are not.
Word Among(const Word& word, const Word& other);
Word Without(const Word& word, const Word& other);
Word Joined(llvm::ArrayRef<Word> words);

// A digit is split in two when a view needs that. Words that hold it stay valid.
class Digits {
 public:
  // One new digit, or none for a size of 1.
  Word Add(int64_t size);

  // The word in the digits that have not been split, which is how to compare it with another.
  Word Spelled(const Word& word) const;
  int64_t SizeOf(const Word& word) const;

  // The digits of each axis. Nothing if an axis would end within a digit that does not divide so.
  std::optional<llvm::SmallVector<Word>> Cut(const Word& word, Dims shape);

  // The word of a reshape's or a transpose's result, from that of its operand.
  std::optional<Word> Through(mlir::Operation* view, const Word& word);

  // `x`, which has the digits `word`, with an axis for each of `axes`.
  Val Arrange(Val x, const Word& word, llvm::ArrayRef<Word> axes) const;

 private:
  struct Digit {
    int64_t size;
    // Empty until it is split.
    Word parts;
  };
  std::vector<Digit> digits_;
};

}  // namespace argand::passes
