#include "tests/gpusim/ptx/warp_runner.h"

#include <algorithm>
#include <cstring>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {
namespace {

// Ends a loop that never would, such as one that waits for another block.
constexpr int64_t kMaxBranchesPerWarp = int64_t{1} << 24;

}  // namespace

Dim3 Delinearize(uint64_t position, const Dim3& extent) {
  if (position < extent[0]) return {static_cast<uint32_t>(position), 0, 0};
  return {static_cast<uint32_t>(position % extent[0]),
          static_cast<uint32_t>(position / extent[0] % extent[1]),
          static_cast<uint32_t>(position / extent[0] / extent[1])};
}

WarpRunner::WarpRunner(Block& block) : warp_{block} {
  warp_.private_storage.resize(kWarpSize * block.program.bytes_per_thread, std::byte{0xFF});
}

void WarpRunner::Start(int index) {
  const Launch& launch = warp_.block.launch;
  const int threads = Volume(launch.block);
  index_ = index;
  all_ = live_ = ~LaneMask{0} >> std::max(0, (index + 1) * kWarpSize - threads);
  branches_ = 0;
  Enter(*launch.kernel, nullptr, all_);
}

Bits WarpRunner::SpecialValue(const SpecialRegister& special, int lane) const {
  const Launch& launch = warp_.block.launch;
  switch (special.special) {
    case Special::kTid:
      return Delinearize(index_ * kWarpSize + lane, launch.block)[special.axis];
    case Special::kNtid:
      return launch.block[special.axis];
    case Special::kCtaid:
      return warp_.block.index[special.axis];
    case Special::kNctaid:
      return launch.grid[special.axis];
    case Special::kWarpId:
      return index_;
    case Special::kLaneId:
      break;
  }
  return lane;
}

void WarpRunner::Enter(const Function& function, const Instruction* call, LaneMask lanes) {
  std::vector<Lanes>& registers = register_files_[&function];
  if (registers.empty()) {
    registers.resize(function.register_count);
    for (const auto& [value, index] : function.constants) registers[index].fill(value);
  }
  for (const SpecialRegister& special : function.specials) {
    ForEachLane(lanes,
                [&](int lane) { registers[special.index][lane] = SpecialValue(special, lane); });
  }
  if (call != nullptr) CopyVariables(call->arguments, function.parameters, lanes);
  frames_.push_back({&function, registers.data(), call, lanes, {{0, lanes}}});
}

void WarpRunner::Leave() {
  const Frame frame = std::move(frames_.back());
  frames_.pop_back();
  if (frame.call == nullptr) return;
  CopyVariables(frame.function->results, frame.call->results, frame.callers);
  AddPath(frame.call - frames_.back().function->code.data() + 1, frame.callers & live_);
}

void WarpRunner::CopyVariables(const std::vector<int>& from, const std::vector<int>& to,
                               LaneMask lanes) {
  for (size_t i = 0; i < from.size(); ++i) {
    const Variable& source = warp_.block.program.variables[from[i]];
    const Variable& target = warp_.block.program.variables[to[i]];
    ForEachLane(lanes, [&](int lane) {
      std::memmove(warp_.PrivateBytes(lane, target), warp_.PrivateBytes(lane, source), source.size);
    });
  }
}

void WarpRunner::AddPath(int pc, LaneMask lanes, bool waiting) {
  if (lanes == 0) return;
  std::vector<Path>& paths = frames_.back().paths;
  const auto place = std::ranges::lower_bound(paths, pc, {}, &Path::pc);
  if (place != paths.end() && place->pc == pc) {
    *place = {pc, place->lanes | lanes};
  } else {
    paths.insert(place, {pc, lanes, waiting});
  }
}

WarpRunner::Path WarpRunner::TakePath() {
  Frame& frame = frames_.back();
  const auto next = std::ranges::find(frame.paths, false, &Path::waiting);
  if (next == frame.paths.end()) {
    current_ = &frame.function->code[frame.paths[0].pc];
    Violate(CUDA_ERROR_LAUNCH_FAILED,
            current_->flow == Flow::kBarrier ? "divergent barrier" : "bad shuffle or vote",
            ": lanes 0x", absl::Hex(frame.paths[0].lanes), " wait for others that never arrive");
  }
  const Path path = *next;
  frame.paths.erase(next);
  return path;
}

const Instruction* WarpRunner::Resume() {
  const auto describe = [&] {
    return absl::StrCat("warp ", index_, ", line ", current_->line, " (", current_->name, ")");
  };
  return Within(describe, [&]() -> const Instruction* {
    while (!frames_.empty()) {
      if (frames_.back().paths.empty()) {
        Leave();
      } else if (RunPath(TakePath())) {
        return current_;
      }
    }
    return nullptr;
  });
}

bool WarpRunner::RunPath(Path path) {
  const Frame& frame = frames_.back();
  warp_.registers = frame.registers;
  const auto ahead = std::ranges::upper_bound(frame.paths, path.pc, {}, &Path::pc);
  const int meeting = ahead == frame.paths.end() ? -1 : ahead->pc;
  for (int pc = path.pc; pc != meeting; ++pc) {
    current_ = &frame.function->code[pc];
    ++warp_.block.traffic.instructions;
    warp_.active = path.lanes;
    if (current_->guard) {
      warp_.active = warp_.Where(*current_->guard) ^ (current_->guard_negated ? path.lanes : 0);
      if (warp_.active == 0) continue;
    }
    if (current_->flow != Flow::kNext) {
      AddPath(pc + 1, path.lanes & ~warp_.active);
      return Redirect(pc, warp_.active);
    }
    current_->action(warp_);
  }
  AddPath(meeting, path.lanes);
  return false;
}

bool WarpRunner::Redirect(int pc, LaneMask lanes) {
  const Flow flow = current_->flow;
  if (flow == Flow::kBranch) {
    Branch(lanes);
  } else if (flow == Flow::kCall) {
    Enter(*current_->callee, current_, lanes);
  } else if (flow == Flow::kExit || (flow == Flow::kReturn && frames_.size() == 1)) {
    live_ &= ~lanes;
    // A shuffle does not wait for lanes that have exited.
    for (Frame& frame : frames_) {
      for (Path& path : frame.paths) path.waiting = false;
    }
  } else if (flow != Flow::kReturn) {
    const bool complete = ((flow == Flow::kBarrier ? all_ : Members() & live_) & ~lanes) == 0;
    AddPath(complete ? pc + 1 : pc, lanes, !complete);
    if (complete && flow == Flow::kCollective) current_->action(warp_);
    return complete && flow == Flow::kBarrier;
  }
  return false;
}

void WarpRunner::Branch(LaneMask lanes) {
  if (++branches_ > kMaxBranchesPerWarp) {
    Violate(CUDA_ERROR_LAUNCH_TIMEOUT, "endless loop: the warp took ", branches_, " branches");
  }
  const std::vector<int>& targets = current_->targets;
  if (!current_->selector) return AddPath(targets[0], lanes);
  ForEachLane(lanes, [&](int lane) {
    const uint32_t choice = warp_[*current_->selector][lane];
    if (choice >= targets.size()) {
      Violate(CUDA_ERROR_INVALID_PC, "lane ", lane, " takes target ", choice, " of ",
              targets.size());
    }
    AddPath(targets[choice], 1U << lane);
  });
}

LaneMask WarpRunner::Members() const {
  const Lanes& masks = warp_[*current_->selector];
  LaneMask members = 0;
  for (LaneMask left = warp_.active; left != 0;) {
    const int first = std::countr_zero(left);
    const LaneMask mask = masks[first];
    ForEachLane((mask & warp_.active) | 1U << first, [&](int lane) {
      if (static_cast<LaneMask>(masks[lane]) != mask || (mask >> lane & 1) == 0) {
        Violate(CUDA_ERROR_LAUNCH_FAILED, "bad shuffle or vote: lane ", first, "'s mask 0x",
                absl::Hex(mask), " omits it, or differs from that of a lane that it names");
      }
    });
    members |= mask;
    left &= ~mask;
  }
  return members;
}

}  // namespace argand::gpusim
