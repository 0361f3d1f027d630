// Every pass from a program to its plan, in order. A pass that is not for the target does nothing.
#include "passes/pipeline.h"

#include "mlir/Pass/PassManager.h"

#include "ir/regions.h"

namespace argand::passes {
namespace {

template <typename... Passes>
Stage Of(std::string name, Passes... passes) {
  Stage stage{std::move(name)};
  (stage.passes.push_back(std::move(passes)), ...);
  return stage;
}

Stage ShapeLoops(const PipelineOptions& o) {
  return Of("shape-loops",                                        //
            createHoistFromLoops({o.arch, /*history_bytes=*/0}),  //
            createTileTrips({o.arch}),                            //
            createHoistFromLoops({o.arch}),                       //
            createSimplify(),                                     //
            createSplitRows({o.arch}));
}

Stage Legalize(const PipelineOptions& o) {
  return Of("legalize",                       //
            createLegalizeSolvers({o.arch}),  //
            createAlignLoops({o.arch}),       //
            createFollowLayouts({o.arch}),    //
            createLegalizeFft({o.arch}),      //
            createLegalizeOps({o.arch, o.tf32, o.tf32_convolutions}));
}

Stage Fuse(const PipelineOptions& o) {
  return Of("fuse",                                                  //
            createSplitSegments(),                                   //
            createIsolateRoots({o.arch, o.tf32, o.relu_drops_nan}),  //
            createChooseRoots({o.arch}),                             //
            createFormFusions({o.arch, o.tf32, o.relu_drops_nan, o.explain}));
}

struct Flags : mlir::PassPipelineOptions<Flags> {
  Option<std::string> arch{*this, "arch", llvm::cl::init("x86-64-v3")};
  Option<bool> tf32{*this, "tf32"}, tf32_convolutions{*this, "tf32-convolutions"},
      relu_drops_nan{*this, "relu-drops-nan"}, explain{*this, "explain"};
};

void Register(llvm::StringRef name, llvm::StringRef description,
              Stage (*stage)(const PipelineOptions&)) {
  mlir::PassPipelineRegistration<Flags>(
      name, description, [=](mlir::OpPassManager& manager, const Flags& f) {
        const PipelineOptions options{
            f.arch, "", false, f.tf32, f.tf32_convolutions, f.relu_drops_nan, f.explain};
        for (auto& pass : stage(options).passes) manager.addPass(std::move(pass));
      });
}

}  // namespace

std::vector<Stage> StagesFor(mlir::ModuleOp program, const PipelineOptions& o) {
  std::vector<Stage> stages;
  const auto add = [&](std::unique_ptr<mlir::Pass> pass) {
    const std::string name = pass->getArgument().str();
    stages.push_back(Of(name, std::move(pass)));
  };
  const auto add_special = [&](std::unique_ptr<mlir::Pass> pass) {
    add(std::move(pass));
    stages.back().is_special = true;
  };
  // A graph starts here, and a dump of a later stage joins further down.
  if (!IsFused(program)) {
    add(createInferDTypes({o.precision}));
    add_special(createForwardDerivatives());
    if (o.data_parallel) add_special(createDataParallel());
    stages.push_back(Of("small-tensors", createDropIdleStops(), createMergeContractions(),
                        createBatchFormulas()));
    stages.back().is_special = true;
    add_special(createRollLoops());
    add_special(createFormAttention({o.arch}));
    add_special(createInlineComposites({o.arch, o.tf32}));
    add(createAutodiff());
    add_special(createBucketCollectives());
    add(createSimplify());
    stages.push_back(ShapeLoops(o));
    stages.back().is_special = true;
    stages.push_back(Legalize(o));
    add(createSimplify());
    stages.push_back(Fuse(o));
  }
  if (!ir::HasOp<plan::LaunchOp, plan::CallOp, plan::ChainOp>(program)) {
    if (stages.empty()) add_special(createUpgradeFusions());
    add(createLowerComplex());
    add(createSimplify());
    add(createPackKernels({o.arch}));
  }
  add_special(createBatchProducts({o.arch}));
  add_special(createChainKernels({o.arch}));
  add(createPlanMemory());
  return stages;
}

bool IsFused(mlir::ModuleOp program) { return ir::HasOp<ir::FusionOp>(program); }

void RegisterPassesAndStages() {
  registerPasses();
  Register("shape-loops", "Move work out of loops, and choose how each runs", ShapeLoops);
  Register("legalize", "Rewrite a graph into the forms that a target is good at", Legalize);
  Register("fuse", "Gather all the ops into fusions", Fuse);
}

}  // namespace argand::passes
