// Lets small fusions that could run at the same time share one launch.
#include <map>
#include <set>

#include "ir/checkpoints.h"
#include "ir/collectives.h"
#include "ir/kernels.h"
#include "ir/signature.h"
#include "passes/launch_order.h"
#include "passes/library/batching.h"
#include "passes/machine_pass.h"
#include "passes/parallel/buckets.h"

namespace argand::passes {

#define GEN_PASS_DEF_PACKKERNELS
#include "passes/passes.h.inc"

namespace {

// Time is counted in launches along the longest chain, as if any number could run side by side.
struct Job {
  ir::FusionOp fusion;
  bool packable;
  llvm::SmallVector<size_t> needs;
  // The latest time that does not lengthen the step.
  size_t deadline;
  // The job whose launch this one shares.
  size_t leader;
};

bool IsPackable(ir::FusionOp fusion, const Machine& machine) {
  const ir::Schedule schedule = fusion.getSchedule();
  // Its registers and shared memory would be every section's.
  if (schedule == ir::Schedule::kAttention) return false;
  // A CPU's product is bound by its arithmetic, but a GPU generates only those that are quick.
  if (schedule == ir::Schedule::kMatmul && !machine.is_gpu) return false;
  return schedule != ir::Schedule::kLibrary && ir::BytesMovedBy(fusion) <= machine.launch_bytes;
}

std::vector<Job> ListJobs(llvm::ArrayRef<ir::FusionOp> fusions, const Machine& machine) {
  std::vector<Job> jobs;
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
  std::vector<size_t> earliest;
  for (ir::FusionOp fusion : fusions) {
    numbers[fusion] = jobs.size();
    Job& job = jobs.emplace_back(Job{fusion, IsPackable(fusion, machine), {}, 0, jobs.size()});
    earliest.push_back(0);
    for (mlir::Value input : fusion.getInputs()) {
      const auto need = numbers.find(input.getDefiningOp());
      if (need == numbers.end()) continue;
      job.needs.push_back(need->second);
      earliest.back() = std::max(earliest.back(), earliest[need->second] + 1);
    }
  }
  const size_t end = jobs.empty() ? 0 : *llvm::max_element(earliest);
  // A bucket is not to wait for its small gradients, as the end of the step could.
  std::map<std::optional<int64_t>, size_t> due = {{std::nullopt, end}};
  for (auto [job, time] : llvm::zip_equal(jobs, earliest)) {
    size_t& complete = due[BucketFedBy(job.fusion)];
    complete = std::max(complete, time);
  }
  for (Job& job : jobs) job.deadline = due[BucketFedBy(job.fusion)];
  for (const Job& job : llvm::reverse(jobs)) {
    for (size_t need : job.needs)
      jobs[need].deadline = std::min(jobs[need].deadline, job.deadline - 1);
  }
  return jobs;
}

// Small jobs wait until one of them reaches its deadline, and then all that are ready go with it.
void ChooseLeaders(std::vector<Job>& jobs) {
  std::vector<size_t> unmet(jobs.size());
  std::vector<llvm::SmallVector<size_t>> needed_by(jobs.size());
  std::vector<size_t> large;
  // By deadline, so that the first is the one that is due.
  std::set<std::pair<size_t, size_t>> small;
  const auto make_ready = [&](size_t number) {
    if (!jobs[number].packable) return large.push_back(number);
    small.emplace(jobs[number].deadline, number);
  };
  for (auto [number, job] : llvm::enumerate(jobs)) {
    unmet[number] = job.needs.size();
    for (size_t need : job.needs) needed_by[need].push_back(number);
    if (job.needs.empty()) make_ready(number);
  }
  for (size_t now = 0; !large.empty() || !small.empty(); ++now) {
    std::vector<size_t> started = std::exchange(large, {});
    if (!small.empty() && small.begin()->first <= now) {
      const size_t leader = small.begin()->second;
      for (auto [deadline, number] : std::exchange(small, {})) {
        jobs[number].leader = leader;
        started.push_back(number);
      }
    }
    for (size_t number : started) {
      for (size_t reader : needed_by[number]) {
        if (--unmet[reader] == 0) make_ready(reader);
      }
    }
  }
}

// `plan-memory` adds them again, so that its dump compiles to the same kernels as its input.
void DropSnapshots(mlir::func::FuncOp entry) {
  for (ir::FusionOp copy : llvm::make_early_inc_range(entry.getOps<ir::FusionOp>())) {
    mlir::Block* body = copy.getBody();
    if (copy.getKernel() == "snapshot" &&
        !llvm::is_contained(copy->getUsers(), ir::ReturnOf(entry)) &&
        llvm::equal(body->getArguments(), body->getTerminator()->getOperands())) {
      copy->replaceAllUsesWith(copy.getInputs());
      copy.erase();
    }
  }
}

class PackKernels : public MachinePass<impl::PackKernelsBase<PackKernels>> {
 public:
  using MachinePass::MachinePass;

  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    ir::DropChains(entry);
    if (failed(ir::VerifyKernels(entry))) return signalPassFailure();
    DropSnapshots(entry);
    std::vector<std::vector<ir::FusionOp>> rounds;
    std::vector<ir::FusionOp> updates;
    for (ir::FusionOp fusion : entry.getOps<ir::FusionOp>()) {
      if (ir::CollectiveIn(fusion)) continue;
      if (ir::WritesState(fusion)) {
        updates.push_back(fusion);
      } else if (rounds.empty() || ir::RoundOf(rounds.back().front()) != ir::RoundOf(fusion)) {
        rounds.push_back({fusion});
      } else {
        rounds.back().push_back(fusion);
      }
    }
    for (const auto& round : rounds) Pack(round, ir::ReturnOf(entry));
    for (ir::FusionOp section : updates) section->moveBefore(ir::ReturnOf(entry));
    StartBucketsEarly(entry);
    BatchProducts(entry, machine());
    // Every rank must make its calls in the same order, wherever their products have gone.
    StartBucketsEarly(entry);
  }

 private:
  // Moves the fusions before `end`, in the order of their launches.
  void Pack(llvm::ArrayRef<ir::FusionOp> fusions, mlir::Operation* end) {
    std::vector<Job> jobs = ListJobs(fusions, machine());
    ChooseLeaders(jobs);

    std::vector<ir::Kernel> kernels(jobs.size());
    std::vector<llvm::SmallVector<size_t>> needs(jobs.size());
    for (const Job& job : jobs) {
      kernels[job.leader].push_back(job.fusion);
      for (size_t need : job.needs) needs[job.leader].push_back(jobs[need].leader);
    }
    for (size_t leader : LaunchOrder(needs)) {
      for (ir::FusionOp section : kernels[leader]) {
        section.setKernelAttr(jobs[leader].fusion.getKernelAttr());
        section->moveBefore(end);
      }
    }
  }
};

}  // namespace
}  // namespace argand::passes
