#include "report/listings.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include "report/text.h"

namespace argand::report {
namespace {

// The function that begins at this line, if one does.
llvm::StringRef SymbolAt(llvm::StringRef line) {
  if (line.consume_front("\t.type\t")) return line.consume_back(",@function") ? line : "";
  const bool is_ptx =
      line.starts_with('.') && (line.contains(".entry ") || line.contains(".func "));
  return is_ptx ? line.rtrim("()").rsplit(' ').second : "";
}

bool EndsFunction(llvm::StringRef line) { return line == "}" || line.starts_with("\t.size\t"); }

}  // namespace

Listings::Listings(llvm::StringRef assembly) {
  llvm::StringRef symbol;
  const char* begin = nullptr;
  for (const llvm::StringRef line : llvm::split(assembly, '\n')) {
    if (const llvm::StringRef next = SymbolAt(line); !next.empty()) {
      symbol = next;
      begin = line.begin();
    } else if (!symbol.empty() && EndsFunction(line)) {
      texts_by_symbol_[std::exchange(symbol, "")] = llvm::StringRef(begin, line.end() - begin);
    }
  }
}

std::vector<size_t> Listings::Reach(llvm::StringRef symbol) const {
  llvm::SetVector<size_t, std::vector<size_t>> reached;
  llvm::SmallVector<llvm::StringRef> pending = {symbol};
  while (!pending.empty()) {
    llvm::SmallVector<llvm::StringRef> words;
    llvm::SplitString(pending.pop_back_val(), words, " \t\n,");
    for (const llvm::StringRef word : words) {
      const auto* function = texts_by_symbol_.find(word);
      if (function == texts_by_symbol_.end()) continue;
      if (reached.insert(function - texts_by_symbol_.begin())) pending.push_back(function->second);
    }
  }
  return reached.takeVector();
}

llvm::json::Array Listings::ToJson() const {
  return llvm::json::Array(llvm::map_range(llvm::make_second_range(texts_by_symbol_), Text));
}

}  // namespace argand::report
