#include "runtime/cpu/sequence.h"

namespace argand::cpu {

Sequence::Sequence(const Options& options, const NodeList& nodes, std::span<const Kernel>& kernels)
    : failure_(options.failure) {
  std::vector<Kernel> gathered;
  const auto end_schedule = [&] {
    if (gathered.empty()) return;
    parts_.emplace_back(std::make_unique<Schedule>(options.pool, gathered, options.scratch,
                                                   options.scratch_stride));
    gathered.clear();
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    Kernel kernel = kernels.front();
    kernels = kernels.subspan(1);
    if (const schema::ConditionalT* test = nodes[i]->work.AsConditional()) {
      end_schedule();
      parts_.emplace_back(Conditional{test, kernel.operands,
                                      std::make_unique<Sequence>(options, test->nodes, kernels)});
      continue;
    }
    const bool is_alone = kernel.runs_alone || !options.use_graph;
    if (is_alone) end_schedule();
    // The nodes before this schedule's first have finished anyway.
    const size_t first = i - gathered.size();
    for (const uint32_t earlier : nodes[i]->after) {
      if (earlier >= first) kernel.after.push_back(earlier - first);
    }
    gathered.push_back(std::move(kernel));
    if (is_alone) end_schedule();
  }
  end_schedule();
}

void Sequence::Run() {
  for (size_t part = 0; part < size(); ++part) RunPart(part);
}

void Sequence::RunPart(size_t part) {
  const auto* conditional = std::get_if<Conditional>(&parts_[part]);
  if (conditional == nullptr) return std::get<std::unique_ptr<Schedule>>(parts_[part])->Run();
  while (failure_.ok() && ShouldRun(*conditional->test, *conditional->flag)) {
    conditional->body->Run();
    if (!conditional->test->loops) break;
  }
}

std::vector<double> Sequence::TimeTasks(size_t part, int threads) {
  if (const auto* schedule = std::get_if<std::unique_ptr<Schedule>>(&parts_[part])) {
    return (*schedule)->TimeTasks(threads);
  }
  return {SecondsOf([&] { RunPart(part); })};
}

}  // namespace argand::cpu
