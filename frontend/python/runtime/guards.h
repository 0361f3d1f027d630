// Checks that Python objects are as a trace found them, in nanoseconds each.
//
// A guard is a tuple that starts (kind, subject, key, expected). The C++ side keeps no reference,
// so guards that lead back to their step are ordinary garbage.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

namespace argand::python {

enum class GuardKind {
  // subject[key] of a dict, or Ellipsis if it is absent.
  kItem,
  // Only whether that is true.
  kTruth,
  // getattr(subject, key), or Ellipsis.
  kAttribute,
  // A container's elements, or a dict's keys and values.
  kContents,
  // subject().
  kResult,
  // A tensor's address, device, dtype, shape and strides.
  kMemory,
};

// What a guard made now would expect.
nanobind::object Observe(GuardKind kind, nanobind::handle subject, nanobind::handle key);

// The position of the first guard that fails. Numbers, strings and tuples are compared by type and
// value, and all else by identity.
std::optional<size_t> FirstBroken(const nanobind::list& guards);

}  // namespace argand::python
