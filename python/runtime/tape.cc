// Runs the steps of a tape (argand/torch/_tape.py), each of which costs a loop in Python 0.3 µs.
#include "python/runtime/bindings.h"

namespace argand::python {
namespace {

void RunSteps(const nb::dict& steps, const nb::list& values) {
  for (const auto& [position, step] : steps) {
    const auto [function, positions] = nb::cast<std::pair<nb::handle, nb::list>>(step);
    const auto operands = nb::steal<nb::tuple>(PyTuple_New(Py_SIZE(positions.ptr())));
    if (!operands.is_valid()) throw nb::python_error();
    for (Py_ssize_t i = 0; const nb::handle operand : positions) {
      nb::object value = values[nb::cast<size_t>(operand)];
      PyTuple_SetItem(operands.ptr(), i++, value.release().ptr());
    }
    PyObject* const result = PyObject_CallObject(function.ptr(), operands.ptr());
    if (result == nullptr) throw nb::python_error();
    values[nb::cast<size_t>(position)] = nb::steal(result);
  }
}

}  // namespace

void BindTape(nb::module_& module) {
  module.def("run_steps", RunSteps, "steps"_a, "values"_a,
             "Fills in `values` from {position: (function, positions of its operands)}.");
}

}  // namespace argand::python
