#include "frontend/optimizers.h"

#include <array>
#include <cmath>

#include "frontend/numerics.h"
#include "frontend/program.h"

namespace argand {
namespace {

using frontend::Widened;

// The hyperparameter "group.name", which must start in [0, limit).
Tensor Setting(const Gradients& gradients, const std::string& group, const std::string& name,
               double value, double limit = HUGE_VAL) {
  Tensor setting = gradients.front().parameter.program().Hyperparameter(group + "." + name, value);
  if (value >= 0 && value < limit) return setting;
  return setting.Reject(name, " must lie in [0, ", limit, "), but is ", value);
}

// The gradient in the dtype that the update is computed in.
Tensor Fitted(const Variable& parameter, const Tensor& gradient) {
  if (gradient.shape() == parameter.shape()) {
    return Convert(gradient, std::max(parameter.dtype(), DType::kF32));
  }
  return gradient.Reject("'", parameter.name(), "' is ", Tensor(parameter).type_name(),
                         ", but its gradient is ", gradient.type_name());
}

// Applies `rule` to real tensors, or to the real and the imaginary parts of complex ones in turn.
template <typename Rule, typename... Tensors>
auto PartByPart(const Rule& rule, const Tensor& first, const Tensors&... others) {
  if (!IsComplex(first.dtype())) return rule(first, others...);
  auto results = rule(Real(first), Real(others)...);
  const auto imaginary = rule(Imag(first), Imag(others)...);
  for (size_t i = 0; i < results.size(); ++i) results[i] = Complex(results[i], imaginary[i]);
  return results;
}

}  // namespace

void Sgd(const Gradients& gradients, const SgdOptions& options, Location at) {
  const CallScope scope("sgd", at);
  if (gradients.empty()) return;
  const Tensor lr = Setting(gradients, options.name, "lr", options.lr);
  for (const auto& [parameter, gradient] : gradients) {
    const Tensor g = Fitted(parameter, gradient);
    parameter.Assign(parameter - Convert(lr, RealOf(g.dtype())) * g);
  }
}

void Adam(const Gradients& gradients, const AdamOptions& options, Location at) {
  const CallScope scope("adam", at);
  if (gradients.empty()) return;
  const Tensor lr = Setting(gradients, options.name, "lr", options.lr);
  const Tensor beta1 = Setting(gradients, options.name, "beta1", options.beta1, 1);
  const Tensor beta2 = Setting(gradients, options.name, "beta2", options.beta2, 1);
  const Tensor eps = Setting(gradients, options.name, "eps", options.eps);

  for (const auto& [parameter, gradient] : gradients) {
    const Variable step = parameter.Slot("step", DType::kI64, {});
    const Variable exp_avg = parameter.Slot("exp_avg", parameter.dtype(), parameter.shape());
    const Variable exp_avg_sq = parameter.Slot("exp_avg_sq", parameter.dtype(), parameter.shape());

    // Scalars are worked out in f64 and rounded once: in f32, 1 - 0.999 has only four good digits.
    const Tensor t = step + 1;
    const Tensor step_size = lr / (1 - Pow(beta1, t));
    const Tensor unbias = 1 / Sqrt(1 - Pow(beta2, t));
    const auto rule = [&](const Tensor& p, const Tensor& g, Tensor m, Tensor v) {
      const auto rounded = [&](const Tensor& scalar) { return Convert(scalar, p.dtype()); };
      m = m + rounded(1 - beta1) * (g - m);
      v = rounded(beta2) * v + rounded(1 - beta2) * g * g;
      return std::array{p - rounded(step_size) * m / (Sqrt(v) * rounded(unbias) + rounded(eps)), m,
                        v};
    };
    const auto [p, m, v] = PartByPart(rule, Widened(parameter), Fitted(parameter, gradient),
                                      Widened(exp_avg), Widened(exp_avg_sq));
    parameter.Assign(p);
    step.Assign(t);
    exp_avg.Assign(m);
    exp_avg_sq.Assign(v);
  }
}

}  // namespace argand
