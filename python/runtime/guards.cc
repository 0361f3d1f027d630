// Checks that Python objects are as a trace found them, in nanoseconds each.
//
// A guard is a tuple that starts (kind, subject, key, expected).
#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "absl/container/inlined_vector.h"

#include "python/runtime/bindings.h"
#include "python/runtime/dlpack.h"

namespace argand::python {
namespace {

enum class GuardKind {
  // subject[key] of a dict or a list, or Ellipsis if it is absent.
  kItem,
  // Only whether that is true.
  kTruth,
  // Only whether it is there.
  kPresence,
  // getattr(subject, key), or Ellipsis.
  kAttribute,
  // A container's elements, or a dict's keys and values.
  kContents,
  // Only whether it has any.
  kEmptiness,
  // An object's class and its `__dict__`.
  kInstance,
  // subject().
  kResult,
  // A tensor's address, device, dtype, shape and strides.
  kMemory,
  // Whether the subject has no more than `key` references.
  kUnshared,
  // Only whether getattr(subject, key) is None.
  kIsNone,
  // The number of a container's elements.
  kLength,
};

// More than a module of PyTorch's has names. A dict of data may be far larger.
constexpr Py_ssize_t kMostEntriesSearched = 4096;

using Words = absl::InlinedVector<int64_t, 16>;

// Numbers, strings, bytes and tuples are compared by type and value, and all else by identity.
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
  if (!PyLong_Check(a) && !PyUnicode_Check(a) && !PyBytes_Check(a) && !PyComplex_Check(a))
    return false;
  const int equal = PyObject_RichCompareBool(a, b, Py_EQ);
  if (equal < 0) throw nb::python_error();
  return equal == 1;
}

// Borrowed.
PyObject* ItemOf(PyObject* container, PyObject* key) {
  if (!PyDict_CheckExact(container) && PyList_Check(container)) {
    const Py_ssize_t size = Py_SIZE(container), i = PyLong_AsSsize_t(key);
    return i < -size || i >= size ? Py_Ellipsis : PyList_GetItem(container, i < 0 ? i + size : i);
  }
  PyObject* const item = PyDict_GetItemWithError(container, key);
  if (item == nullptr && !PyUnicode_CheckExact(key) && PyErr_Occurred() != nullptr)
    throw nb::python_error();
  return item != nullptr ? item : Py_Ellipsis;
}

nb::object AttributeOf(PyObject* subject, PyObject* name) {
  PyObject* const value = PyObject_GetAttr(subject, name);
  // An empty cell raises ValueError.
  if (value == nullptr) PyErr_Clear();
  return value != nullptr ? nb::steal(value) : nb::ellipsis();
}

Py_ssize_t LengthOf(PyObject* container) {
  if (PyDict_Check(container)) return PyDict_Size(container);
  return PyList_Check(container) ? Py_SIZE(container) : PyObject_Size(container);
}

bool IsEmpty(PyObject* container) { return LengthOf(container) == 0; }

nb::object DictOf(PyObject* instance) {
  PyObject* const dict = PyObject_GenericGetDict(instance, nullptr);
  if (dict == nullptr) PyErr_Clear();
  return dict != nullptr ? nb::steal(dict) : nb::none();
}

nb::tuple ContentsOf(nb::handle container) {
  if (PyList_Check(container.ptr())) return nb::steal<nb::tuple>(PyList_AsTuple(container.ptr()));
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

// What a guard made now would expect.
nb::object Observe(GuardKind kind, nb::handle subject, nb::handle key) {
  switch (kind) {
    case GuardKind::kItem:
      return nb::borrow(ItemOf(subject.ptr(), key.ptr()));
    case GuardKind::kTruth:
      return nb::bool_(nb::handle(ItemOf(subject.ptr(), key.ptr())));
    case GuardKind::kPresence:
      return nb::bool_(PyDict_GetItem(subject.ptr(), key.ptr()) != nullptr);
    case GuardKind::kAttribute:
      return AttributeOf(subject.ptr(), key.ptr());
    case GuardKind::kContents:
      return ContentsOf(subject);
    case GuardKind::kEmptiness:
      return nb::bool_(IsEmpty(subject.ptr()));
    case GuardKind::kInstance:
      return nb::make_tuple(subject.type(), DictOf(subject.ptr()));
    case GuardKind::kResult:
      return subject();
    case GuardKind::kMemory: {
      const Words words = MemoryOf(subject);
      return nb::bytes(BytesOf(words).data(), BytesOf(words).size());
    }
    case GuardKind::kUnshared:
      return nb::bool_(Py_REFCNT(subject.ptr()) <= nb::cast<Py_ssize_t>(key));
    case GuardKind::kIsNone:
      return nb::bool_(AttributeOf(subject.ptr(), key.ptr()).is_none());
    case GuardKind::kLength:
      return nb::int_(LengthOf(subject.ptr()));
  }
  throw nb::value_error("there is no such kind of guard");
}

bool LooksAtContents(GuardKind kind) {
  using enum GuardKind;
  return kind == kItem || kind == kPresence || kind == kContents || kind == kEmptiness ||
         kind == kLength;
}

// PEP 509's number, which each change of a dict raises. From Python 3.13 some changes do not.
std::optional<uint64_t> VersionOf(PyObject* dict) {
  struct Head {
    PyObject object;
    Py_ssize_t used;
    uint64_t version;
  };
  static const bool is_kept =
      nb::module_::import_("sys").attr("version_info") < nb::make_tuple(3, 13);
  return is_kept ? std::optional(reinterpret_cast<const Head*>(dict)->version) : std::nullopt;
}

// Guards taken apart once, since every call checks hundreds.
class Guards {
 public:
  explicit Guards(const nb::iterable& guards) : owner_(nb::tuple(guards)) {
    for (const nb::handle guard : owner_) {
      if (!PyTuple_Check(guard.ptr()) || Py_SIZE(guard.ptr()) < 4) {
        throw nb::type_error("a guard is a tuple (kind, subject, key, expected)");
      }
      const auto part = [&](Py_ssize_t i) { return At(guard.ptr(), i); };
      guards_.push_back(
          {static_cast<GuardKind>(PyLong_AsLong(part(0))), part(1), part(2), part(3)});
    }
  }

  std::optional<size_t> FirstBroken() {
    // Many are checked only once, and would not repay the search.
    if (++checks_ == 2) SortByDict();
    if (checks_ >= 2 && AllHold()) return std::nullopt;
    for (size_t i = 0; i < guards_.size(); ++i) {
      if (!Holds(guards_[i])) return i;
    }
    return std::nullopt;
  }

  // A guard may lead back to its step. The collector breaks such a cycle at one of Python's
  // objects.
  static int Traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Guards>(self)->owner_.ptr());
    return 0;
  }

 private:
  struct Guard {
    GuardKind kind;
    PyObject *subject, *key, *expected;
    // For an item of a dict: the position at which PyDict_Next gave its key, if that was found.
    Py_ssize_t entry = -1;
  };

  // A dict, and the guards that look at nothing else.
  struct Table {
    PyObject* dict;
    // That at which they last held.
    std::optional<uint64_t> version;
    std::vector<const Guard*> guards;
  };

  void SortByDict() {
    std::map<PyObject*, std::vector<Guard*>> by_dict;
    for (Guard& guard : guards_) {
      if (LooksAtContents(guard.kind) && PyDict_Check(guard.subject)) {
        by_dict[guard.subject].push_back(&guard);
      } else {
        others_.push_back(guard);
      }
    }
    for (const auto& [dict, guards] : by_dict) {
      FindEntries(dict, guards);
      tables_.push_back({dict, std::nullopt, {guards.begin(), guards.end()}});
    }
  }

  static void FindEntries(PyObject* dict, const std::vector<Guard*>& guards) {
    std::map<PyObject*, Guard*> by_key;
    for (Guard* guard : guards) {
      if (guard->kind == GuardKind::kItem) by_key[guard->key] = guard;
    }
    PyObject* key = nullptr;
    for (Py_ssize_t at = 0, next = 0;
         at < kMostEntriesSearched && PyDict_Next(dict, &next, &key, nullptr) != 0; at = next) {
      if (const auto it = by_key.find(key); it != by_key.end()) it->second->entry = at;
    }
  }

  bool AllHold() {
    for (Table& table : tables_) {
      const std::optional<uint64_t> version = VersionOf(table.dict);
      if (version && version == table.version) continue;
      if (!std::ranges::all_of(table.guards, [](const Guard* each) { return Holds(*each); }))
        return false;
      table.version = version;
    }
    return std::ranges::all_of(others_, Holds);
  }

  // An item is nearly always where it was, and looking there takes half the time of a lookup.
  static bool IsInPlace(const Guard& guard) {
    PyObject *key = nullptr, *value = nullptr;
    Py_ssize_t at = guard.entry;
    return at >= 0 && PyDict_Next(guard.subject, &at, &key, &value) != 0 && key == guard.key &&
           value == guard.expected;
  }

  // The common kinds allocate nothing.
  static bool Holds(const Guard& guard) {
    const auto& [kind, subject, key, expected, entry] = guard;
    switch (kind) {
      case GuardKind::kItem:
        return IsInPlace(guard) || IsSame(ItemOf(subject, key), expected);
      case GuardKind::kAttribute:
        return IsSame(AttributeOf(subject, key).ptr(), expected);
      case GuardKind::kIsNone:
        return AttributeOf(subject, key).is_none() == (expected == Py_True);
      case GuardKind::kEmptiness:
        return IsEmpty(subject) == (expected == Py_True);
      case GuardKind::kUnshared:
        return Py_REFCNT(subject) <= PyLong_AsSsize_t(key);
      case GuardKind::kContents:
        return HasContents(subject, expected);
      case GuardKind::kInstance:
        return nb::handle(subject).type().is(At(expected, 0)) &&
               DictOf(subject).is(At(expected, 1));
      case GuardKind::kMemory:
        return BytesOf(MemoryOf(subject)) ==
               std::string_view(PyBytes_AsString(expected), Py_SIZE(expected));
      default:
        return IsSame(Observe(kind, subject, key).ptr(), expected);
    }
  }

  nb::tuple owner_;
  std::vector<Guard> guards_;
  int64_t checks_ = 0;
  std::vector<Table> tables_;
  std::vector<Guard> others_;
};

}  // namespace

void BindGuards(nb::module_& module) {
  nb::enum_<GuardKind>(module, "GuardKind", nb::is_arithmetic())
      .value("ITEM", GuardKind::kItem)
      .value("TRUTH", GuardKind::kTruth)
      .value("PRESENCE", GuardKind::kPresence)
      .value("ATTRIBUTE", GuardKind::kAttribute)
      .value("CONTENTS", GuardKind::kContents)
      .value("EMPTINESS", GuardKind::kEmptiness)
      .value("INSTANCE", GuardKind::kInstance)
      .value("RESULT", GuardKind::kResult)
      .value("MEMORY", GuardKind::kMemory)
      .value("UNSHARED", GuardKind::kUnshared)
      .value("IS_NONE", GuardKind::kIsNone)
      .value("LENGTH", GuardKind::kLength);
  module.def("observe", Observe, "kind"_a, "subject"_a.none(), "key"_a.none());
  module.def(
      "is_same", [](nb::handle a, nb::handle b) { return IsSame(a.ptr(), b.ptr()); }, "a"_a.none(),
      "b"_a.none(), "As guards compare.");
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Guards::Traverse)}, {}};
  nb::class_<Guards>(module, "Guards", nb::type_slots(slots))
      .def(nb::init<const nb::iterable&>(), "guards"_a)
      .def("first_broken", &Guards::FirstBroken);
}

}  // namespace argand::python
