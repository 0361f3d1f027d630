#include "tests/gpusim/core/machine.h"

#include <utility>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

Work MakeWork(Machine& machine, int device, std::string name, std::function<void(Accessor&)> body) {
  return {std::move(name), [&machine, device, body = std::move(body)] {
            Accessor accessor(machine.memory, machine.last_tag, device);
            body(accessor);
            return accessor.TakeFootprint();
          }};
}

std::optional<Footprint> Run(const Work& work) {
  return Within([&] { return work.name; },
                [&]() -> std::optional<Footprint> {
                  if (work.advance && !work.advance()) return std::nullopt;
                  return work.run();
                });
}

void CheckNoConflict(Memory& memory, const std::string& name, const Footprint& footprint,
                     const std::string& other_name, const Footprint& other) {
  if (const auto conflict = footprint.FindConflict(other)) {
    Violate(CUDA_ERROR_LAUNCH_FAILED, "race between unordered work: the ", UseName(conflict->own),
            " by ", name, " meets the ", UseName(conflict->other), " by ", other_name, " at ",
            memory.Describe(conflict->address));
  }
}

}  // namespace argand::gpusim
