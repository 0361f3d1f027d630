#include "argand/trainer.h"

#include <unistd.h>

#include <atomic>
#include <iostream>

#include "absl/strings/str_format.h"

#include "argand/argand.h"
#include "argand/loss_log.h"
#include "argand/progress_bar.h"
#include "argand/trainer_entries.h"
#include "runtime/ranks.h"
#include "runtime/state_impl.h"
#include "runtime/stop_signals.h"
#include "support/file.h"
#include "support/status.h"

namespace argand {
namespace {

// Gives the step the examples with these numbers, in the dtypes that its precision asks for.
absl::Status SetInputs(Step& step, const NamedArrays& data, std::span<const int64_t> numbers) {
  for (const BufferSignature& input : step.signature().buffers) {
    if (input.role != BufferRole::kInput) continue;
    const auto found = data.find(input.name);
    if (found == data.end())
      return InvalidArgument("the input '", input.name, "' is not in the data");
    absl::StatusOr<Array> batch = TakeExamples(found->second, numbers);
    if (batch->dtype() != input.dtype) batch = batch->ConvertTo(input.dtype);
    ARGAND_RETURN_IF_ERROR(batch.ok() ? step.SetInput(input.name, *batch) : batch.status());
  }
  return absl::OkStatus();
}

// The mean of each metric over examples.
class Means {
 public:
  void Add(const Metrics& metrics, int64_t examples) {
    for (const auto& [name, value] : metrics) sums_[name] += value * examples;
    examples_ += examples;
  }

  Metrics Get() const {
    Metrics means = sums_;
    for (auto& [name, value] : means) value /= examples_;
    return means;
  }

 private:
  Metrics sums_;
  int64_t examples_ = 0;
};

std::string Describe(const Metrics& metrics, const char* prefix = "") {
  std::string text;
  for (const auto& [name, value] : metrics)
    absl::StrAppendFormat(&text, "%s%s %.4g  ", prefix, name, value);
  return text;
}

// Finds the other ranks, and leaves it to rank 0 to report and to write files.
absl::Status JoinRanks(TrainerOptions& options) {
  std::shared_ptr<Group>& group = options.device.group;
  if (group && !options.data_parallel) {
    return InvalidArgument("the device has a group, so data_parallel must be set");
  }
  if (options.data_parallel && !group) {
    ARGAND_ASSIGN_OR_RETURN(group, JoinMpi());
  }
  if (!group) return absl::OkStatus();
  options.progress_bar &= group->rank() == 0;
  ARGAND_ASSIGN_OR_RETURN(options.checkpoint, OwnPath(*group, options.checkpoint));
  ARGAND_ASSIGN_OR_RETURN(options.loss_log, OwnPath(*group, options.loss_log));
  return absl::OkStatus();
}

}  // namespace

class Trainer::Loop {
 public:
  Loop(const Device& device, NamedArrays data, Epochs epochs, TrainerOptions options)
      : state(device),
        group_(device.group()),
        data_(std::move(data)),
        epochs_(epochs),
        options_(std::move(options)),
        log_(options_.loss_log) {}

  absl::Status Prepare(Program& program, const StepBuilder& train, CompileOptions compile) {
    metric_names_ = trainer::AddTrainEntries(program, train, data_, epochs_, options_, ranks());
    if (options_.evaluate) {
      absl::StatusOr<Epochs> epochs =
          Epochs::Of(options_.evaluation_data, options_.batch_size, false);
      ARGAND_RETURN_IF_ERROR(WithContext(epochs.status(), "evaluation_data"));
      trainer::AddEvaluateEntries(program, evaluation_.emplace(*epochs), options_);
    }
    compile.precision = options_.precision;
    compile.data_parallel = ranks() > 1;
    ARGAND_ASSIGN_OR_RETURN(const Artifact artifact, Compile(program, compile));
    for (const EntrySignature& entry : artifact.signature().entries) {
      ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact, state, {.entry = entry.name}));
      steps_.emplace(entry.name, std::move(step));
    }
    for (const BufferSignature& buffer : state.buffers()) {
      reads_order_ |= buffer.name == trainer::kOrder;
      if (!buffer.name.starts_with(trainer::kDataPrefix)) continue;
      const auto all = data_.extract(buffer.name.substr(std::strlen(trainer::kDataPrefix)));
      ARGAND_ASSIGN_OR_RETURN(const Array converted, all.mapped().ConvertTo(buffer.dtype));
      ARGAND_RETURN_IF_ERROR(state.Write(buffer.name, converted));
    }
    writes_files_ = !options_.checkpoint.empty() || !options_.loss_log.empty();
    if (group_ != nullptr) {
      ARGAND_ASSIGN_OR_RETURN(writes_files_, OnAnyRank(*group_, writes_files_));
    }
    return state.Replicate();
  }

  const Epochs& epochs() const { return epochs_; }
  int rank() const { return group_ != nullptr ? group_->rank() : 0; }
  int ranks() const { return group_ != nullptr ? group_->size() : 1; }

  absl::StatusOr<int64_t> Position() const {
    ARGAND_ASSIGN_OR_RETURN(const Array position, state.Read(trainer::kPosition));
    return CheckPosition(position);
  }

  absl::StatusOr<int64_t> CheckPosition(const Array& stored) const {
    const int64_t position = stored.values<int64_t>()[0];
    if (epochs_.StartsBatch(position)) return position;
    return InvalidArgument("'", trainer::kPosition, "' is ", position, ", where no batch of ",
                           epochs_.batch_size(), " begins in epochs of ", epochs_.length());
  }

  absl::Status RunUntil(Trainer& owner, int64_t last_step) {
    stopping = false;
    if (writes_files_) {
      ARGAND_RETURN_IF_ERROR(group_ != nullptr ? FirstFailure(*group_, CheckPaths())
                                               : CheckPaths());
    }
    StopSignals stop(group_, /*enabled=*/writes_files_);
    absl::Status status = Train(owner, last_step, stop);
    // After a failure the other ranks may be anywhere.
    const absl::Status written = status.ok() ? Shared(Persist()) : Persist();
    // The program must live to learn that its work is not saved.
    if (!written.ok()) stop.Dismiss();
    status.Update(written);
    if (!status.ok() || stop.signal() == 0) return status;
    return absl::CancelledError(SignalName(stop.signal()) + " stopped the training");
  }

  absl::Status Load(const std::string& path) {
    ARGAND_RETURN_IF_ERROR(Shared(rank() == 0 ? Read(path) : absl::OkStatus()));
    return state.Replicate();
  }

  absl::StatusOr<Metrics> Evaluate() {
    if (!evaluation_) return absl::FailedPreconditionError("the trainer has no evaluation step");
    const Array order = evaluation_->Order(0, std::nullopt);
    Means means;
    for (int64_t first = 0; first < order.size(); first += evaluation_->batch_size()) {
      const int64_t size = evaluation_->BatchSizeAt(first);
      Step& step = steps_.at(trainer::EvaluateEntry(size));
      ARGAND_RETURN_IF_ERROR(
          SetInputs(step, options_.evaluation_data, order.values<int64_t>().subspan(first, size)));
      ARGAND_RETURN_IF_ERROR(step.Replay());
      Metrics metrics;
      for (const BufferSignature& output : step.signature().buffers) {
        if (output.role != BufferRole::kOutput) continue;
        ARGAND_ASSIGN_OR_RETURN(const Array value, step.ReadOutput(output.name));
        metrics[output.name] = value.at(0).real();
      }
      means.Add(metrics, size);
    }
    return means.Get();
  }

  State state;
  std::atomic<bool> stopping = false;
  // Of the checkpoint that was loaded last.
  ExtraTensors extras;

 private:
  // What happened on rank 0, which has the files, ends the call on every rank.
  absl::Status Shared(absl::Status outcome) {
    if (group_ != nullptr) outcome.Update(FromFirstRank(*group_, outcome));
    return outcome;
  }

  absl::Status CheckPaths() const {
    if (AreOneFile(options_.checkpoint, options_.loss_log)) {
      return InvalidArgument("checkpoint and loss_log name one file, ", options_.checkpoint);
    }
    if (!options_.loss_log.empty()) ARGAND_RETURN_IF_ERROR(CheckWritable(options_.loss_log));
    if (options_.checkpoint.empty()) return absl::OkStatus();
    int64_t bytes = 0;
    for (const BufferSignature& buffer : state.buffers()) {
      if (!IsTransient(buffer.name)) bytes += buffer.bytes();
    }
    return CheckWritable(options_.checkpoint, bytes);
  }

  absl::Status Read(const std::string& path) {
    ARGAND_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadWholeCheckpoint(state, path));
    ARGAND_RETURN_IF_ERROR(
        WithContext(CheckPosition(checkpoint.values.at(trainer::kPosition)).status(), path));
    ARGAND_RETURN_IF_ERROR(state.WriteAll(checkpoint.values));
    extras = std::move(checkpoint.extras);
    return absl::OkStatus();
  }

  absl::Status Train(Trainer& owner, int64_t last_step, StopSignals& stop) {
    const int64_t every = options_.checkpoint_every > 0 ? options_.checkpoint_every : INT64_MAX;
    while (group_ != nullptr || !stopping) {
      ARGAND_ASSIGN_OR_RETURN(const int64_t position, Position());
      const int64_t done = epochs_.StepsBefore(position);
      if (done >= last_step) break;
      const int64_t count = std::min({last_step - done, epochs_.BatchesAlike(position),
                                      options_.steps_per_report, every - done % every});
      ARGAND_RETURN_IF_ERROR(RunSteps(owner, position, count, stop));
      if (stop.signal() != 0) break;
      const bool is_due = (done + count) % every == 0 && done + count < last_step;
      ARGAND_RETURN_IF_ERROR(Shared(is_due ? Persist() : log_.Write(/*now=*/false)));
      if (group_ == nullptr) continue;
      // Stop may be called meanwhile, and then counts at the next report.
      ARGAND_ASSIGN_OR_RETURN(const bool any_stops, OnAnyRank(*group_, stopping));
      if (any_stops) break;
    }
    return absl::OkStatus();
  }

  // The log goes first: it can be cut back to the checkpoint, but not filled in.
  absl::Status Persist() {
    absl::Status status = log_.Write(/*now=*/true);
    if (!options_.checkpoint.empty())
      status.Update(SaveCheckpoint(state, options_.checkpoint, extras));
    return status;
  }

  absl::Status BeginEpoch(int64_t epoch) {
    ARGAND_ASSIGN_OR_RETURN(const Array stored, state.Read(trainer::kSeed));
    const uint64_t seed = stored.values<int64_t>()[0];
    if (ordered_for_ == std::pair(epoch, seed)) return absl::OkStatus();
    order_ = epochs_.Order(epoch, options_.shuffle ? std::optional(seed) : std::nullopt);
    if (reads_order_) ARGAND_RETURN_IF_ERROR(state.Write(trainer::kOrder, order_));
    ordered_for_ = {epoch, seed};
    epoch_means_ = {};
    return absl::OkStatus();
  }

  absl::Status Queue(int64_t position, int64_t count, StopSignals& stop) {
    const int64_t size = epochs_.BatchSizeAt(position);
    const auto shard = trainer::Shard::Of(size, rank(), ranks());
    Step& step = steps_.at(trainer::TrainEntry(size, shard.size));
    const std::span<const int64_t> numbers =
        order_.values<int64_t>().subspan(position % epochs_.length());
    for (int64_t i = 0; i < count; ++i) {
      if (!options_.data_on_device) {
        ARGAND_RETURN_IF_ERROR(
            SetInputs(step, data_, numbers.subspan(i * size + shard.first, shard.size)));
      }
      ARGAND_RETURN_IF_ERROR(step.Replay());
      ARGAND_RETURN_IF_ERROR(stop.Poll(state));
      if (stop.signal() != 0) break;
    }
    return step.Synchronize();
  }

  // A fault stops the position, which tells how many of the steps were made.
  absl::Status RunSteps(Trainer& owner, int64_t position, int64_t count, StopSignals& stop) {
    ARGAND_RETURN_IF_ERROR(BeginEpoch(position / epochs_.length()));
    absl::Status outcome = Queue(position, count, stop);
    if (absl::IsAborted(outcome)) {
      // A rank has gone. The whole steps go into the checkpoint, and so belong in the log.
      if (const absl::StatusOr<int64_t> made = Position(); made.ok())
        outcome.Update(ReportSteps(owner, position, *made));
      return outcome;
    }
    if (!outcome.ok() && !absl::IsOutOfRange(outcome)) return outcome;
    ARGAND_ASSIGN_OR_RETURN(const int64_t made, Position());
    int64_t next = made;
    if (!outcome.ok()) {
      next += epochs_.BatchSizeAt(made);
      ARGAND_RETURN_IF_ERROR(state.Write(trainer::kPosition, Array::Scalar(next)));
    }
    ARGAND_RETURN_IF_ERROR(ReportSteps(owner, position, made));
    ARGAND_RETURN_IF_ERROR(ReportProgress(owner, next));
    return WithContext(outcome, absl::StrCat("step ", epochs_.StepsBefore(next)));
  }

  absl::Status ReportSteps(Trainer& owner, int64_t begin, int64_t end) {
    NamedArrays logs;
    for (const std::string& name : metric_names_) {
      ARGAND_ASSIGN_OR_RETURN(logs[name], state.Read(trainer::kLogPrefix + name));
    }
    for (int64_t position = begin; position < end; position += epochs_.BatchSizeAt(position)) {
      const int64_t before = epochs_.StepsBefore(position);
      TrainingReport report{.epoch = before / epochs_.steps() + 1, .step = before + 1};
      for (const auto& [name, log] : logs) {
        report.metrics[name] = log.at(before % epochs_.steps() % log.size()).real();
      }
      epoch_means_.Add(report.metrics, epochs_.BatchSizeAt(position));
      log_.Add(report);
      if (options_.on_step) options_.on_step(owner, report);
    }
    return absl::OkStatus();
  }

  absl::Status ReportProgress(Trainer& owner, int64_t position) {
    const int64_t done = epochs_.StepsBefore(position);
    TrainingReport report{(done - 1) / epochs_.steps() + 1, done, epoch_means_.Get()};
    const bool ends_epoch = done % epochs_.steps() == 0;
    if (ends_epoch && evaluation_) {
      ARGAND_ASSIGN_OR_RETURN(report.evaluation, Evaluate());
    }
    if (options_.progress_bar) {
      ProgressBar(std::cerr, isatty(STDERR_FILENO) != 0, absl::StrCat("epoch ", report.epoch),
                  epochs_.steps())
          .Show((done - 1) % epochs_.steps() + 1,
                Describe(report.metrics) + Describe(report.evaluation, "evaluation "));
    }
    if (ends_epoch && options_.on_epoch) options_.on_epoch(owner, report);
    return absl::OkStatus();
  }

  // The state's device keeps it.
  Group* group_;
  NamedArrays data_;
  Epochs epochs_;
  std::optional<Epochs> evaluation_;
  TrainerOptions options_;
  std::map<std::string, Step> steps_;
  std::vector<std::string> metric_names_;
  bool reads_order_ = false;
  // On any rank.
  bool writes_files_ = false;

  Array order_;
  // The epoch and the seed.
  std::optional<std::pair<int64_t, uint64_t>> ordered_for_;
  Means epoch_means_;
  LossLog log_;
};

absl::StatusOr<Trainer> Trainer::Create(Program program, const StepBuilder& train, NamedArrays data,
                                        TrainerOptions options) {
  if (!train) return InvalidArgument("the trainer needs a function that builds its step");
  if (options.steps_per_report < 1) {
    return InvalidArgument("steps_per_report must be positive, but is ", options.steps_per_report);
  }
  ARGAND_ASSIGN_OR_RETURN(const Epochs epochs,
                          Epochs::Of(data, options.batch_size, options.drop_last));
  ARGAND_RETURN_IF_ERROR(JoinRanks(options));
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open(options.device));
  auto loop = std::make_unique<Loop>(device, std::move(data), epochs, std::move(options));
  ARGAND_RETURN_IF_ERROR(loop->Prepare(program, train, CompileOptions::For(device)));
  return Trainer(std::move(loop));
}

Trainer::Trainer(std::unique_ptr<Loop> loop) : loop_(std::move(loop)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

absl::Status Trainer::Fit(int64_t epochs) {
  if (epochs < 0) return InvalidArgument("cannot train for ", epochs, " epochs");
  const int64_t steps = loop_->epochs().steps();
  return loop_->RunUntil(*this, std::min(epochs, INT64_MAX / steps) * steps);
}

absl::Status Trainer::TrainSteps(int64_t steps) {
  if (steps < 0) return InvalidArgument("cannot train for ", steps, " steps");
  ARGAND_ASSIGN_OR_RETURN(const int64_t position, loop_->Position());
  const int64_t done = loop_->epochs().StepsBefore(position);
  return loop_->RunUntil(*this, done + std::min(steps, INT64_MAX - done));
}

void Trainer::Stop() { loop_->stopping = true; }
absl::StatusOr<Metrics> Trainer::Evaluate() { return loop_->Evaluate(); }
int Trainer::rank() const { return loop_->rank(); }
State& Trainer::state() { return loop_->state; }

absl::Status Trainer::Save(const std::string& path) const {
  return SaveCheckpoint(loop_->state, path, loop_->extras);
}

absl::Status Trainer::Load(const std::string& path) { return loop_->Load(path); }

}  // namespace argand
