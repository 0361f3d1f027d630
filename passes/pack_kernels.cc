// Lets small fusions that could run at the same time share one launch.
#include "ir/kernels.h"
#include "ir/signature.h"
#include "passes/launch_order.h"
#include "passes/machine_pass.h"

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
  std::optional<size_t> time;
  // The job whose launch this one shares.
  size_t leader;
};

bool IsPackable(ir::FusionOp fusion, const Machine& machine) {
  const ir::Schedule schedule = fusion.getSchedule();
  if (schedule == ir::Schedule::kMatmul || schedule == ir::Schedule::kLibrary) return false;
  int64_t bytes = 0;
  for (mlir::Value input : fusion.getInputs()) bytes += ir::BytesOf(input);
  for (mlir::Value output : fusion.getOutputs()) bytes += ir::BytesOf(output);
  return bytes <= machine.launch_bytes;
}

std::vector<Job> ListJobs(mlir::func::FuncOp entry, const Machine& machine) {
  std::vector<Job> jobs;
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
  std::vector<size_t> earliest;
  for (ir::FusionOp fusion : entry.getOps<ir::FusionOp>()) {
    if (ir::WritesState(fusion)) continue;
    numbers[fusion] = jobs.size();
    Job& job = jobs.emplace_back(Job{fusion, IsPackable(fusion, machine), {}, 0, {}, jobs.size()});
    earliest.push_back(0);
    for (mlir::Value input : fusion.getInputs()) {
      const auto need = numbers.find(input.getDefiningOp());
      if (need == numbers.end()) continue;
      job.needs.push_back(need->second);
      earliest.back() = std::max(earliest.back(), earliest[need->second] + 1);
    }
  }
  const size_t end = jobs.empty() ? 0 : *llvm::max_element(earliest);
  for (Job& job : jobs) job.deadline = end;
  for (const Job& job : llvm::reverse(jobs)) {
    for (size_t need : job.needs)
      jobs[need].deadline = std::min(jobs[need].deadline, job.deadline - 1);
  }
  return jobs;
}

// Small jobs wait until one of them reaches its deadline, and then all that are ready go with it.
void ChooseLeaders(std::vector<Job>& jobs) {
  auto waiting = llvm::to_vector(llvm::make_pointer_range(jobs));
  for (size_t now = 0; !waiting.empty(); ++now) {
    const auto ready = llvm::filter_to_vector(waiting, [&](const Job* job) {
      return llvm::all_of(job->needs, [&](size_t need) { return jobs[need].time.has_value(); });
    });
    const auto* due =
        llvm::find_if(ready, [&](const Job* job) { return job->packable && job->deadline <= now; });
    for (Job* job : ready) {
      if (job->packable && due == ready.end()) continue;
      job->time = now;
      if (job->packable) job->leader = (*due)->leader;
    }
    llvm::erase_if(waiting, [](const Job* job) { return job->time.has_value(); });
  }
}

class PackKernels : public MachinePass<impl::PackKernelsBase<PackKernels>> {
 public:
  using MachinePass::MachinePass;

  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (failed(ir::VerifyKernels(entry))) return signalPassFailure();
    std::vector<Job> jobs = ListJobs(entry, machine());
    ChooseLeaders(jobs);

    std::vector<ir::Kernel> kernels(jobs.size());
    std::vector<llvm::SmallVector<size_t>> needs(jobs.size());
    for (const Job& job : jobs) {
      kernels[job.leader].push_back(job.fusion);
      for (size_t need : job.needs) needs[job.leader].push_back(jobs[need].leader);
    }
    const auto updates = llvm::filter_to_vector(entry.getOps<ir::FusionOp>(), ir::WritesState);
    for (size_t leader : LaunchOrder(needs)) {
      for (ir::FusionOp section : kernels[leader]) {
        section.setKernelAttr(jobs[leader].fusion.getKernelAttr());
        section->moveBefore(ir::ReturnOf(entry));
      }
    }
    for (ir::FusionOp section : updates) section->moveBefore(ir::ReturnOf(entry));
  }
};

}  // namespace
}  // namespace argand::passes
