// A CSV file with a row of metrics for each step.
#pragma once

#include <chrono>

#include "argand/trainer.h"

namespace argand {

class LossLog {
 public:
  // With an empty path it does nothing.
  explicit LossLog(std::string path) : path_(std::move(path)) {}

  // A row that does not follow the last one resumes the file: only its earlier steps' rows stay.
  void Add(const TrainingReport& report);

  // The file is replaced whole, so unless `now` is set this waits for a few seconds' rows.
  absl::Status Write(bool now);

 private:
  void Resume(const TrainingReport& next);

  std::string path_;
  std::string text_;
  int64_t last_step_ = -1;
  std::chrono::steady_clock::time_point written_;
};

}  // namespace argand
