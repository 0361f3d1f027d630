// One program on any back end, so that one test serves them all.
#pragma once

#include <memory>
#include <ostream>

#include "gtest/gtest.h"

#include "argand/argand.h"

namespace argand::conformance {

// kCuda is whichever driver is on the library path: the stand-in under ctest, or a real one.
enum class Engine { kInterpreter, kCpu, kCuda };

std::ostream& operator<<(std::ostream& stream, Engine engine);

// Those that this build has.
std::vector<Engine> CompiledEngines();
std::vector<Engine> AllEngines();

struct RunOptions {
  Precision precision = Precision::kAsWritten;
  // Empty means the device's own.
  std::string architecture;
  int threads = 0;
  bool use_graph = true;
  // False where some results are unspecified, since a recorded case compares them all.
  bool joins_bundle = true;
  // As in CompileOptions.
  bool tf32 = false;
  // By default as `tf32`.
  std::optional<bool> tf32_convolutions;
  bool relu_drops_nan = false;
  bool cubins = false;
};

class Runner {
 public:
  static absl::StatusOr<std::unique_ptr<Runner>> Create(Engine engine, const Program& program,
                                                        const RunOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Runner>> Create(const Artifact& artifact,
                                                        const Device& device,
                                                        bool use_graph = true);
  virtual ~Runner() = default;

  // Runs one step of the entry point with that name, or else of the first, and returns its outputs.
  virtual absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs = {},
                                          const std::string& entry = "") = 0;
  virtual absl::StatusOr<NamedArrays> ReadState() = 0;
  virtual absl::Status WriteState(const NamedArrays& values) = 0;
};

// The outputs of one step, and the state after it.
absl::StatusOr<NamedArrays> RunOnce(Engine engine, const Program& program,
                                    const NamedArrays& inputs = {}, const RunOptions& options = {});

// The types are equal, NaNs and infinities match, and no other element is further from its
// expected value than `tolerance` times the tensor's largest, or times `floor` if that is more.
testing::AssertionResult Agrees(const Array& actual, const Array& expected, double tolerance,
                                double floor = 0);
testing::AssertionResult Agree(const NamedArrays& actual, const NamedArrays& expected,
                               double tolerance);

// Multiples of 1/8 in [-2, 2], whose short sums and products are exact; integers in [0, 16].
Array GridValues(DType dtype, const Shape& shape, uint64_t seed);

}  // namespace argand::conformance
