#include "frontend/python/runtime/errors.h"

#include <nanobind/nanobind.h>

#include <string>

namespace argand::python {
namespace {

PyObject* ExceptionFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOutOfRange:
      return PyExc_IndexError;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kDataLoss:
      return PyExc_ValueError;
    case absl::StatusCode::kResourceExhausted:
      return PyExc_MemoryError;
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

void Raise(const absl::Status& status) {
  PyErr_SetString(ExceptionFor(status.code()), std::string(status.message()).c_str());
  throw nanobind::python_error();
}

}  // namespace argand::python
