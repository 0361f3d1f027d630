// Random numbers that a step draws, new at each replay.
//
// Each draw is a function of the state "random.seed", which starts as ProgramOptions::seed, the
// state "random.draws", which counts the draws so far, and the element's position. So every back
// end gives the same stream, and restoring the two repeats it.
#pragma once

#include "frontend/core/program.h"

namespace argand {

// 64 random bits for each element, as i64.
Tensor RandomBits(const Program& program, const Shape& shape, Location at = {});

// In [0, 1), as is each part of a complex number.
Tensor RandomUniform(const Program& program, DType dtype, const Shape& shape, Location at = {});

// Of mean 0 and variance 1, which the parts of a complex number share.
Tensor RandomNormal(const Program& program, DType dtype, const Shape& shape, Location at = {});

// Bools that are true with a probability, which broadcasts to the shape.
Tensor RandomBernoulli(const Program& program, const Operand& probability, const Shape& shape,
                       Location at = {});

// x / (1 - p), with each element zeroed with probability p.
Tensor Dropout(const Tensor& x, double p, Location at = {});

}  // namespace argand
