#include "codegen/collective_calls.h"

#include "ir/collectives.h"
#include "passes/parallel/buckets.h"

namespace argand::codegen {
namespace {

schema::CollectiveT CallFor(ir::FusionOp section) {
  schema::CollectiveT call;
  const bool sums = isa<ir::AllReduceOp>(ir::CollectiveIn(section));
  call.kind = sums ? schema::CollectiveKind::Sum : schema::CollectiveKind::FromFirstRank;
  call.dtype =
      static_cast<schema::DType>(sums ? RealOf(ir::DTypeOf(section.getResult(0))) : DType::kU8);
  return call;
}

}  // namespace

mlir::LogicalResult DescribeCollective(const ir::Kernel& bucket, const Placement& placement,
                                       schema::NodeT& node) {
  ir::FusionOp first = bucket.front();
  schema::CollectiveT call = CallFor(first);
  for (ir::FusionOp section : bucket) {
    if (CallFor(section).kind == call.kind && CallFor(section).dtype == call.dtype) continue;
    return ir::Reject(section) << "only collectives of one kind and dtype can share the call '"
                               << section.getKernel() << "'";
  }
  node.operands.emplace_back(placement.OperandFor(first.getResult(0), /*written=*/true).offset(),
                             passes::OffsetsIn(bucket).back(), 0, schema::Space::Arena, true);
  node.work.Set(call);
  return mlir::success();
}

std::unique_ptr<schema::NodeT> ShareFaults() {
  auto node = std::make_unique<schema::NodeT>();
  node->name = "share_faults";
  // As a reader it follows the kernels that check, and as a writer it precedes the update.
  node->operands = {{0, sizeof(int64_t), 0, schema::Space::Fault, /*_written=*/true},
                    Placement::FaultFlag(/*written=*/false)};
  schema::CollectiveT call;
  call.kind = schema::CollectiveKind::Maximum;
  call.dtype = schema::DType::I64;
  node->work.Set(call);
  return node;
}

}  // namespace argand::codegen
