// The reference arithmetic of one element, for the interpreter and for argand-run's search for the
// op that made a NaN. Generated code shares none of it.
#pragma once

#include <string_view>

#include "support/array.h"

namespace argand::scalars {

// For products, sums and functions, whose error should be that of the last rounding alone.
using Extended = long double;
using ExtendedComplex = std::complex<Extended>;

// `Wide` is int64_t, double or C128. A unary op ignores the second argument.
template <typename Wide>
using Function = Wide (*)(Wide, Wide);

// By the op's mnemonic. Null where the op is not defined for that kind of number.
template <typename Wide>
Function<Wide> Find(std::string_view op);

template <>
Function<int64_t> Find(std::string_view op);
template <>
Function<double> Find(std::string_view op);
template <>
Function<C128> Find(std::string_view op);

// As IEEE 754's: NaN if either is, and -0 lies below +0.
double Maximum(double a, double b);
double Minimum(double a, double b);

int64_t Philox(uint64_t key, uint64_t stream, uint64_t position, bool upper);

}  // namespace argand::scalars
