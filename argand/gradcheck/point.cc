#include "argand/gradcheck/point.h"

#include "ir/ops.h"
#include "ir/signature.h"
#include "ir/types.h"
#include "support/status.h"

namespace argand::gradcheck {
namespace {

// From the most telling to the most likely to be valid, for a logarithm or an index.
struct Range {
  bool positive;
  int64_t integers_below;
};
constexpr Range kRanges[] = {{false, 10}, {false, 3}, {false, 2}, {false, 1},
                             {true, 10},  {true, 3},  {true, 2},  {true, 1}};

Array Draw(Random& random, DType dtype, const Shape& shape, Range range) {
  if (IsInexact(dtype)) return AwayFromZero(random, dtype, shape, range.positive);
  const double end = dtype == DType::kBool ? 2 : static_cast<double>(range.integers_below);
  const Array reals = random.Uniform(DType::kF64, shape, range.positive && end > 2 ? 1 : 0, end);
  Array integers(dtype, shape);
  VisitDType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      llvm::transform(reals.values<double>(), integers.values<T>().begin(),
                      [](double x) { return static_cast<T>(std::floor(x)); });
    }
  });
  return integers;
}

// The value that the user or the program gives each argument, if either does.
absl::StatusOr<std::vector<std::optional<Array>>> KnownValues(mlir::func::FuncOp entry,
                                                              const NamedArrays& given) {
  // Only this entry point's become arrays: a line of text may stand for terabytes.
  std::map<std::string, ir::InitialOp> initial;
  for (auto op : entry->getParentOfType<mlir::ModuleOp>().getOps<ir::InitialOp>()) {
    initial[op.getState().str()] = op;
  }
  std::vector<std::optional<Array>> known(entry.getNumArguments());
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
    const ir::Port port = ir::ArgumentPort(entry, index);
    const std::string name = port.name.str();
    if (const auto found = given.find(name); found != given.end()) {
      absl::StatusOr<Array> value = found->second.ConvertTo(ir::DTypeOf(type));
      if (!value.ok() || value->type_name() != ir::NameOf(type)) {
        return InvalidArgument("'", name, "' is checked as ", ir::NameOf(type),
                               ", but its value is ", found->second.type_name());
      }
      known[index] = *std::move(value);
    } else if (port.is_state && initial.contains(name)) {
      const Array value = ir::ToArray(initial.at(name).getValue());
      // Zeros sit on kinks, and hide the gradients of what they multiply.
      const bool zeros = IsInexact(value.dtype()) && value == Array(value.dtype(), value.shape());
      if (!zeros) known[index] = value;
    }
  }
  return known;
}

absl::Status CheckFinite(const Function& function, const Arrays& point) {
  ARGAND_ASSIGN_OR_RETURN(const Arrays results, function(point));
  for (auto [index, result] : llvm::enumerate(results)) {
    for (const int64_t element : llvm::seq(result.size())) {
      if (std::isfinite(std::abs(result.at(element)))) continue;
      return InvalidArgument(function.result_name(index), " is not finite");
    }
  }
  return absl::OkStatus();
}

}  // namespace

Array AwayFromZero(Random& random, DType like, const Shape& shape, bool positive) {
  Array array = random.Uniform(like, shape, positive ? 0 : -0.75, 0.75);
  const auto moved = [](double x) { return x + std::copysign(0.25, x); };
  if (IsComplex(like)) {
    for (C128& z : array.values<C128>()) z = {moved(z.real()), moved(z.imag())};
  } else {
    for (double& x : array.values<double>()) x = moved(x);
  }
  return array;
}

absl::StatusOr<Arrays> ChoosePoint(mlir::func::FuncOp entry, const Function& function,
                                   const GradcheckOptions& options) {
  ARGAND_ASSIGN_OR_RETURN(const auto known, KnownValues(entry, options.values));
  absl::Status failure;
  for (const Range range : kRanges) {
    Random random(options.seed, "point");
    Arrays point;
    for (auto [value, type] : llvm::zip_equal(known, entry.getArgumentTypes())) {
      point.push_back(value ? *value
                            : Draw(random, ir::DTypeOf(type), ir::ShapeOf(type).vec(), range));
    }
    failure = CheckFinite(function, point);
    if (failure.ok()) return point;
  }
  return InvalidArgument(failure.message(), "; give values at which the outputs are defined");
}

}  // namespace argand::gradcheck
