// What argand-run says about an artifact and about its results.
#pragma once

#include <string>

#include "absl/status/status.h"

#include "runtime/artifact/artifact.h"
#include "runtime/artifact/schema_generated.h"
#include "support/array.h"

namespace argand {

// The text of --inspect.
std::string Describe(const Artifact& artifact);

// The table of kernels that --inspect prints, and --profile beside the times.
std::string KernelHeading();
std::string KernelRow(const schema::ProgramT& program, const schema::EntryT& entry, size_t number);

// The size of all that the node reads or writes, with each tensor counted once.
double BytesTouchedBy(const schema::NodeT& node);

// As in "model.py:12, model.py:9 and 2 more".
std::string LinesOf(const schema::ProgramT& program, const schema::NodeT& node, size_t most);

// The coordinates of the element with a row-major `index`.
Shape PositionOf(int64_t index, const Shape& shape);

// As in "w[3,0]".
std::string ElementName(const std::string& name, const Shape& shape, int64_t index);

// As in "ran 100 steps on CPU with 2 threads, 0.412 ms a step".
std::string DescribeRun(const std::string& device, int64_t steps, double seconds);

// One element, with as many digits as its dtype deserves.
std::string FormatElement(const Array& array, int64_t index);

// An element agrees if |actual - expected| <= absolute + relative * |expected| + of_peak * the
// tensor's largest finite |expected| + its own tolerance. Only that last term applies to integers.
// Infinities and NaNs must be equal, unless it is infinite.
struct Tolerance {
  double relative = 1e-5;
  double absolute = 1e-8;
  double of_peak = 0;
  // For any of the expected tensors, by name and in its shape.
  NamedArrays of_elements;
};

absl::Status CheckOwnTolerances(const NamedArrays& tolerances, const NamedArrays& expected);

// Fails, naming the worst element of all, unless each of `expected` agrees with its namesake, which
// has its shape.
absl::Status Compare(const NamedArrays& actual, const NamedArrays& expected,
                     const Tolerance& tolerance);

}  // namespace argand
