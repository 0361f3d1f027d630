#include "argand/progress_bar.h"

namespace argand {

void ProgressBar::Show(int64_t done, const std::string& note) const {
  constexpr int64_t kWidth = 24;
  constexpr const char* kEraseLine = "\r\x1b[K";
  const bool finished = done >= total_;
  if (!is_terminal_ && !finished) return;
  const int64_t filled = finished ? kWidth : kWidth * done / total_;
  out_ << (is_terminal_ ? kEraseLine : "") << label_ << " [" << std::string(filled, '=')
       << std::string(kWidth - filled, ' ') << "] " << done << "/" << total_ << "  " << note
       << (finished ? "\n" : "") << std::flush;
}

}  // namespace argand
