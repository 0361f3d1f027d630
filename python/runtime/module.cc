// argand._runtime: loads and replays artifacts. It links no part of the compiler.
#include <nanobind/stl/tuple.h>

#include "python/runtime/bindings.h"
#include "python/runtime/dlpack.h"
#include "python/runtime/errors.h"
#include "python/runtime/handles.h"
#include "python/site_packages.h"
#include "runtime/artifact/nodes.h"
#include "runtime/artifact/routines.h"
#include "runtime/artifact/scaling.h"
#include "runtime/artifact/stages.h"
#include "runtime/cpu/host.h"
#include "runtime/data/safetensors.h"
#include "support/file.h"
#include "support/status.h"

namespace argand::python {
namespace {

// The nodes of a Conditional count once, however often they run.
int64_t BytesMoved(const Artifact& artifact) {
  int64_t bytes = 0;
  ForEachOperand(artifact.program().entries.front()->nodes, [&](const schema::Operand& operand) {
    if (operand.space() != schema::Space::Fault) bytes += operand.bytes();
  });
  return bytes;
}

auto LoopsOf(const Artifact& artifact) {
  std::vector<std::tuple<nb::bytes, int64_t, bool, std::string>> loops;
  for (const auto& loop : artifact.program().entries.front()->loops) {
    loops.emplace_back(nb::bytes(loop->location.data(), loop->location.size()), loop->trips,
                       loop->rolled, loop->remark);
  }
  return loops;
}

auto DerivativesOf(const Artifact& artifact) {
  std::vector<std::tuple<nb::bytes, bool, nb::bytes>> derivatives;
  for (const auto& each : artifact.program().entries.front()->derivatives) {
    derivatives.emplace_back(nb::bytes(each->location.data(), each->location.size()), each->forward,
                             nb::bytes(each->remark.data(), each->remark.size()));
  }
  return derivatives;
}

auto ScalingOf(const Artifact& artifact) {
  const Scaling scaling = EstimateScaling(*artifact.program().entries.front(), kManyCores);
  return std::tuple(scaling.cores, scaling.serial_fraction, scaling.speedup, Describe(scaling));
}

// The number of CUDA Graphs, and the location and the name of each routine that runs between them.
auto GraphsOf(const Artifact& artifact) {
  const schema::ProgramT& program = artifact.program();
  const GraphSplits splits = FindGraphSplits(program, *program.entries.front());
  std::vector<std::tuple<nb::bytes, std::string>> causes;
  causes.reserve(splits.causes.size());
  for (const auto& [routine, location] : splits.causes) {
    causes.emplace_back(nb::bytes(location.data(), location.size()), routine);
  }
  return std::make_tuple(splits.graphs, std::move(causes));
}

// The key and the location of each call of an external function, in any entry.
auto ExternalCallsOf(const Artifact& artifact) {
  std::vector<std::tuple<int64_t, nb::bytes>> calls;
  for (const auto& entry : artifact.program().entries) {
    ForEachNode(entry->nodes, [&](const schema::NodeT& node) {
      if (RoutineOf(node.work) != "external") return;
      const std::string line = node.lines.empty() ? "" : artifact.program().texts[node.lines[0]];
      calls.emplace_back(node.work.AsCall()->attributes.at(0), nb::bytes(line.data(), line.size()));
    });
  }
  return calls;
}

auto BuffersByEntry(const Artifact& artifact) {
  std::vector<std::pair<std::string, std::vector<BufferSignature>>> entries;
  entries.reserve(artifact.signature().entries.size());
  for (const EntrySignature& entry : artifact.signature().entries) {
    entries.emplace_back(entry.name, entry.buffers);
  }
  return entries;
}

void BindArtifact(nb::module_& m) {
  nb::class_<BufferSignature>(m, "Buffer")
      .def_ro("name", &BufferSignature::name)
      .def_prop_ro("role", [](const BufferSignature& self) { return NameOf(self.role); })
      .def_prop_ro("dtype", [](const BufferSignature& self) { return NameOf(self.dtype); })
      .def_ro("shape", &BufferSignature::shape)
      .def_ro("written", &BufferSignature::written);

  const auto entry = [](const Artifact& self) -> auto& { return self.signature().entries.front(); };
  nb::class_<Artifact>(m, "Artifact", "A compiled program. Properties describe its first entry.")
      .def(
          "__init__",
          [](Artifact* self, const nb::bytes& contents) {
            absl::StatusOr<Artifact> artifact =
                Artifact::FromBytes({contents.c_str(), contents.size()});
            if (!artifact.ok()) Raise(InvalidArgument(artifact.status().message()));
            std::construct_at(self, *std::move(artifact));
          },
          "contents"_a)
      .def_static(
          "load",
          [](const std::filesystem::path& path) {
            absl::StatusOr<Artifact> artifact = WithoutGil([&] { return Artifact::Load(path); });
            CheckRead(artifact.status());
            return *std::move(artifact);
          },
          "path"_a)
      .def(
          "save",
          [](const Artifact& self, const std::filesystem::path& path) {
            CheckWritten(self.Save(path));
          },
          "path"_a)
      .def_prop_ro("architecture",
                   [](const Artifact& self) { return self.signature().architecture; })
      .def_prop_ro("target", [](const Artifact& self) { return NameOf(self.signature().target); })
      .def_prop_ro("entries", BuffersByEntry)
      .def_prop_ro("buffers", [=](const Artifact& self) { return entry(self).buffers; })
      .def_prop_ro("node_count", [=](const Artifact& self) { return entry(self).node_count; })
      .def_prop_ro("arena_bytes", [=](const Artifact& self) { return entry(self).arena_bytes; })
      .def_prop_ro("loops", LoopsOf)
      .def_prop_ro("derivatives", DerivativesOf)
      .def_prop_ro("scaling", ScalingOf)
      .def_prop_ro("graphs", GraphsOf)
      .def_prop_ro("external_calls", ExternalCallsOf)
      .def_prop_ro("bytes_moved", BytesMoved)
      .def_prop_ro("bytes_communicated",
                   [=](const Artifact& self) { return entry(self).bytes_communicated; })
      .def_prop_ro("checks_indices", [](const Artifact& self) {
        return !self.program().entries.front()->fault_sites.empty();
      });
}

void BindStateAndStep(nb::module_& m) {
  nb::class_<StateHandle>(m, "State")
      .def(nb::init<const DeviceHandle&>(), "device"_a)
      .def(
          "bind",
          [](StateHandle& self, const std::string& name, nb::handle tensor, bool written,
             bool keep) {
            const TensorView view(tensor, written ? Access::kWrite : Access::kRead);
            const BorrowedBuffer memory = view.Borrow(self.device.options, name);
            Check(WithoutGil([&] { return self.state->Bind(name, memory); }));
            self.lenders[name] = keep ? nb::borrow(tensor) : nb::none();
          },
          "name"_a, "tensor"_a, "written"_a = true, "keep"_a = true,
          "Borrows the tensor's memory. Unless this is to `keep` the tensor, the caller does.")
      .def(
          "write",
          [](StateHandle& self, const BufferSignature& buffer, nb::handle number) {
            const Array value = ScalarOf(number, buffer.dtype);
            Check(WithoutGil([&] { return self.state->Write(buffer.name, value); }));
          },
          "buffer"_a, "number"_a);

  nb::class_<StepHandle>(m, "Step").def(nb::init<const Artifact&, std::shared_ptr<StateHandle>>(),
                                        "artifact"_a, "state"_a);
}

void BindFunctions(nb::module_& m) {
  m.def("usable_cores", cpu::UsableCores, "Those in the affinity mask, or fewer under a quota.");

  m.def("set_solver_error", SetSolverError, "type"_a);

  m.def(
      "write_file",
      [](const std::filesystem::path& path, const nb::bytes& contents) {
        CheckWritten(WriteFileAtomically(path, {contents.c_str(), contents.size()}));
      },
      "path"_a, "contents"_a);
  m.def(
      "write_safetensors",
      [](const std::filesystem::path& path, const std::map<std::string, nb::object>& tensors) {
        const NamedArrays arrays = CopyToArrays(tensors);
        CheckWritten(WithoutGil([&] { return WriteSafetensors(path, arrays); }));
      },
      "path"_a, "tensors"_a);
}

}  // namespace
}  // namespace argand::python

NB_MODULE(_runtime, m) {
  // PyTorch's caches keep compiled functions alive until after nanobind has looked for leaks.
  nanobind::set_leak_warnings(false);
  argand::python::UseSitePackagesOfInterpreter();
  argand::python::BindArtifact(m);
  argand::python::BindDevice(m);
  argand::python::BindStateAndStep(m);
  argand::python::BindCall(m);
  argand::python::BindGroup(m);
  argand::python::BindGuards(m);
  argand::python::BindTape(m);
  argand::python::BindExtents(m);
  argand::python::BindExternal(m);
  argand::python::BindHostState(m);
  argand::python::BindFunctions(m);
}
