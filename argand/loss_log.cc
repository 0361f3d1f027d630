#include "argand/loss_log.h"

#include <charconv>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "support/file.h"

namespace argand {
namespace {

std::string Field(const std::string& name) {
  if (name.find_first_of(",\"\n") == std::string::npos) return name;
  return "\"" + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + "\"";
}

// The shortest digits that give the number back, whatever the locale.
std::string Field(double number) {
  std::array<char, 32> digits{};
  return {digits.begin(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

}  // namespace

void LossLog::Add(const TrainingReport& report) {
  if (path_.empty()) return;
  if (last_step_ < 0 || report.step <= last_step_) Resume(report);
  last_step_ = report.step;
  absl::StrAppend(&text_, report.step, ",", report.epoch);
  for (const auto& [name, value] : report.metrics) absl::StrAppend(&text_, ",", Field(value));
  text_ += '\n';
}

void LossLog::Resume(const TrainingReport& next) {
  const std::string earlier = last_step_ < 0 ? ReadFile(path_).value_or("") : text_;
  text_ = "step,epoch";
  for (const auto& [name, value] : next.metrics) absl::StrAppend(&text_, ",", Field(name));
  text_ += '\n';
  for (absl::string_view row : absl::StrSplit(earlier, absl::ByAnyChar("\r\n"))) {
    int64_t step = 0;
    if (absl::SimpleAtoi(row.substr(0, row.find(',')), &step) && step < next.step) {
      absl::StrAppend(&text_, row, "\n");
    }
  }
}

absl::Status LossLog::Write(bool now) {
  constexpr std::chrono::seconds kInterval(5);
  const auto time = std::chrono::steady_clock::now();
  if (text_.empty() || (!now && time - written_ < kInterval)) return absl::OkStatus();
  written_ = time;
  return WriteFileAtomically(path_, text_);
}

}  // namespace argand
