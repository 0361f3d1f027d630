// The numbers in a transform's tables, in extended precision, so that each is rounded only once.
#pragma once

#include <complex>
#include <cstdint>

namespace argand::passes::fft {

using Root = std::complex<long double>;

// exp(-2πi · power / order). The angle is reduced in integers, so the error does not grow with it.
Root UnitRoot(__int128 power, int64_t order);

}  // namespace argand::passes::fft
