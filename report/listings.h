// A program's PTX or assembly, function by function.
#pragma once

#include <vector>

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

namespace argand::report {

class Listings {
 public:
  // `assembly` must outlive this.
  explicit Listings(llvm::StringRef assembly);

  // The positions in ToJson of `symbol`, and then of all that it calls.
  std::vector<size_t> Reach(llvm::StringRef symbol) const;

  llvm::json::Array ToJson() const;

 private:
  llvm::MapVector<llvm::StringRef, llvm::StringRef> texts_by_symbol_;
};

}  // namespace argand::report
