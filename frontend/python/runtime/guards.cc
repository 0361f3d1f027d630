#include "frontend/python/runtime/guards.h"

#include <bit>

#include "absl/container/inlined_vector.h"

#include "frontend/python/runtime/dlpack.h"

namespace argand::python {
namespace {

namespace nb = nanobind;

using Words = absl::InlinedVector<int64_t, 16>;

bool IsSame(PyObject* a, PyObject* b);

// Under the stable ABI even a check of a type is a call, so each is made once.
PyObject* At(PyObject* tuple, Py_ssize_t i) { return PyTuple_GetItem(tuple, i); }

// `get` takes an item of the list or the tuple `sequence`.
bool AreSame(PyObject* sequence, PyObject* tuple, decltype(&At) get = At) {
  if (Py_SIZE(sequence) != Py_SIZE(tuple)) return false;
  for (Py_ssize_t i = 0; i < Py_SIZE(sequence); ++i) {
    if (!IsSame(get(sequence, i), At(tuple, i))) return false;
  }
  return true;
}

bool IsSame(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  // By their bits, so that NaN equals itself and -0 does not equal 0.
  if (PyFloat_Check(a)) {
    return std::bit_cast<int64_t>(PyFloat_AsDouble(a)) ==
           std::bit_cast<int64_t>(PyFloat_AsDouble(b));
  }
  if (PyTuple_Check(a)) return AreSame(a, b);
  if (!PyLong_Check(a) && !PyUnicode_Check(a) && !PyComplex_Check(a)) return false;
  const int equal = PyObject_RichCompareBool(a, b, Py_EQ);
  if (equal < 0) throw nb::python_error();
  return equal == 1;
}

nb::object ItemOf(nb::handle dict, nb::handle key) {
  PyObject* const item = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::borrow(item != nullptr ? item : Py_Ellipsis);
}

nb::tuple ContentsOf(nb::handle container) {
  if (!PyDict_Check(container.ptr())) return nb::tuple(container);
  nb::list contents;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(container.ptr(), &at, &key, &value) != 0;) {
    contents.append(nb::handle(key));
    contents.append(nb::handle(value));
  }
  return nb::tuple(contents);
}

// As comparing with ContentsOf, but allocates nothing for a dict or a list.
bool HasContents(PyObject* container, PyObject* expected) {
  if (!PyDict_CheckExact(container) && !PyDict_Check(container)) {
    return PyList_Check(container) ? AreSame(container, expected, PyList_GetItem)
                                   : AreSame(ContentsOf(container).ptr(), expected);
  }
  if (2 * PyDict_Size(container) != Py_SIZE(expected)) return false;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0, next = 0; PyDict_Next(container, &at, &key, &value) != 0; next += 2) {
    if (!IsSame(key, At(expected, next)) || !IsSame(value, At(expected, next + 1))) return false;
  }
  return true;
}

Words MemoryOf(nb::handle tensor) {
  const TensorView view(tensor);
  const nb::dlpack::dltensor& raw = view.raw();
  Words words = {reinterpret_cast<int64_t>(view.data()), raw.device.device_type,
                 raw.device.device_id, raw.dtype.code, raw.dtype.bits};
  words.insert(words.end(), view.shape().begin(), view.shape().end());
  words.insert(words.end(), view.strides().begin(), view.strides().end());
  return words;
}

std::string_view BytesOf(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

bool Holds(PyObject* guard) {
  if (!PyTuple_Check(guard) || Py_SIZE(guard) < 4) {
    throw nb::type_error("a guard is a tuple (kind, subject, key, expected)");
  }
  const auto kind = static_cast<GuardKind>(PyLong_AsLong(At(guard, 0)));
  PyObject *const subject = At(guard, 1), *const expected = At(guard, 3);
  if (kind == GuardKind::kContents && PyTuple_CheckExact(expected)) {
    return HasContents(subject, expected);
  }
  if (kind == GuardKind::kMemory && PyBytes_CheckExact(expected)) {
    return BytesOf(MemoryOf(subject)) ==
           std::string_view(PyBytes_AsString(expected), Py_SIZE(expected));
  }
  return IsSame(Observe(kind, subject, At(guard, 2)).ptr(), expected);
}

}  // namespace

nb::object Observe(GuardKind kind, nb::handle subject, nb::handle key) {
  switch (kind) {
    case GuardKind::kItem:
      return ItemOf(subject, key);
    case GuardKind::kTruth:
      return nb::bool_(ItemOf(subject, key));
    case GuardKind::kAttribute: {
      PyObject* const value = PyObject_GetAttr(subject.ptr(), key.ptr());
      // An empty cell raises ValueError.
      if (value == nullptr) PyErr_Clear();
      return value != nullptr ? nb::steal(value) : nb::ellipsis();
    }
    case GuardKind::kContents:
      return ContentsOf(subject);
    case GuardKind::kResult:
      return subject();
    case GuardKind::kMemory: {
      const Words words = MemoryOf(subject);
      return nb::bytes(BytesOf(words).data(), BytesOf(words).size());
    }
  }
  throw nb::value_error("there is no such kind of guard");
}

std::optional<size_t> FirstBroken(const nb::list& guards) {
  for (Py_ssize_t i = 0; i < Py_SIZE(guards.ptr()); ++i) {
    if (!Holds(PyList_GetItem(guards.ptr(), i))) return i;
  }
  return std::nullopt;
}

}  // namespace argand::python
