#include "runtime/cpu/collectives.h"

namespace argand::cpu {

void Collectives::Assign(const schema::NodeT& node, Kernel& kernel) {
  kernel.tasks = group_ != nullptr ? 1 : 0;
  Wrap(kernel, &node);
}

void Collectives::Guard(Kernel& kernel) {
  if (group_ != nullptr && !calls_.empty()) Wrap(kernel, nullptr);
}

void Collectives::Wrap(Kernel& kernel, const schema::NodeT* node) {
  Call& call = calls_.emplace_back(Call{this, kernel, node});
  call.self = &call;
  kernel.function = Run;
  kernel.operands = &call.self;
}

void Collectives::Run(void* const* operands, int64_t begin, int64_t end, void* scratch) {
  const Call& call = *static_cast<const Call*>(operands[0]);
  Collectives& self = *call.owner;
  if (!self.failure_.ok()) return;
  if (call.node == nullptr) return call.kernel.function(call.kernel.operands, begin, end, scratch);
  const schema::CollectiveT& work = *call.node->work.AsCollective();
  self.failure_ =
      self.group_->Run(static_cast<Collective>(work.kind), static_cast<DType>(work.dtype),
                       {static_cast<std::byte*>(call.kernel.operands[0]),
                        static_cast<size_t>(call.node->operands[0].bytes())});
}

}  // namespace argand::cpu
