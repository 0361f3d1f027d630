// What the files of argand._runtime share. Each of them must see the same type casters.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace argand::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

// Each adds one file's classes. A class must be added before those whose methods name it.
void BindDevice(nb::module_& module);
void BindCall(nb::module_& module);
void BindGroup(nb::module_& module);
void BindGuards(nb::module_& module);
void BindTape(nb::module_& module);
void BindExtents(nb::module_& module);
void BindExternal(nb::module_& module);
void BindHostState(nb::module_& module);

}  // namespace argand::python
