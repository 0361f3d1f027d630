#include "report/source_lines.h"

#include "llvm/Support/FileSystem.h"

#include "report/text.h"

namespace argand::report {

llvm::json::Value SourceLines::Add(mlir::Location location) {
  constexpr size_t kLongestText = 240;
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return nullptr;
  const llvm::StringRef path = place.getFilename();
  const unsigned number = place.getLine();
  const auto [known, is_new] = positions_.try_emplace({path, number}, lines_.size());
  if (is_new) {
    const auto& lines = Open(path).lines;
    const llvm::StringRef text = number > 0 && number <= lines.size() ? lines[number - 1] : "";
    lines_.push_back(llvm::json::Object{{"file", Text(path)},
                                        {"number", number},
                                        {"text", Text(text.trim().take_front(kLongestText))}});
  }
  return known->second;
}

// A location may name anything, and a pipe, a device or a data set must not hold the compiler up.
const SourceLines::File& SourceLines::Open(llvm::StringRef path) {
  constexpr uint64_t kLargestFile = 64 << 20;
  const auto [known, is_new] = files_.try_emplace(path);
  File& file = known->second;
  llvm::sys::fs::file_status status;
  if (!is_new || llvm::sys::fs::status(path, status) || !is_regular_file(status) ||
      status.getSize() > kLargestFile) {
    return file;
  }
  if (auto contents = llvm::MemoryBuffer::getFile(path)) {
    file.contents = std::move(*contents);
    file.contents->getBuffer().split(file.lines, '\n');
  }
  return file;
}

}  // namespace argand::report
