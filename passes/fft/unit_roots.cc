#include "passes/fft/unit_roots.h"

#include <numbers>

namespace argand::passes::fft {

Root UnitRoot(__int128 power, int64_t order) {
  power = (power % order + order) % order;
  const __int128 quarters = (4 * power + order / 2) / order;
  const auto rest = static_cast<long double>(4 * power - quarters * order);
  Root root = std::polar(1.0L, -std::numbers::pi_v<long double> / 2 * rest / order);
  for (int turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

}  // namespace argand::passes::fft
