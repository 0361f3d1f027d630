#pragma once

#include <cstdint>
#include <ostream>
#include <string>

namespace argand {

// One line that a terminal sees grow. A pipe or a file gets only the finished line.
class ProgressBar {
 public:
  ProgressBar(std::ostream& out, bool is_terminal, std::string label, int64_t total)
      : out_(out), is_terminal_(is_terminal), label_(std::move(label)), total_(total) {}

  // The line ends when `done` is the total.
  void Show(int64_t done, const std::string& note) const;

 private:
  std::ostream& out_;
  bool is_terminal_;
  std::string label_;
  int64_t total_;
};

}  // namespace argand
