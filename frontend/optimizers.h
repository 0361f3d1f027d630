// Optimizers are functions that assign parameters, with the formulas of `torch.optim`.
//
// Each number in the options becomes a hyperparameter "NAME.lr" and so on, which can be written
// between replays. Calls with different names are parameter groups. Calls with one name, as in two
// entry points, share their hyperparameters, and a parameter always has one set of moments.
#pragma once

#include <string>

#include "frontend/gradients.h"

namespace argand {

struct SgdOptions {
  double lr = 1e-3;
  std::string name = "sgd";
};

void Sgd(const Gradients& gradients, const SgdOptions& options = {}, Location at = {});

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  std::string name = "adam";
};

// Keeps "P.step" (i64), "P.exp_avg" and "P.exp_avg_sq" for each parameter P. A complex number is
// two independent reals.
void Adam(const Gradients& gradients, const AdamOptions& options = {}, Location at = {});

}  // namespace argand
