// Everything that builds a program. None of it includes a header of MLIR's.
#pragma once

#include "frontend/convolution.h"
#include "frontend/fft.h"
#include "frontend/gradients.h"
#include "frontend/indexing.h"
#include "frontend/layers.h"
#include "frontend/linear_algebra.h"
#include "frontend/optimizers.h"
#include "frontend/pointwise.h"
#include "frontend/program.h"
#include "frontend/reductions.h"
#include "frontend/sampling.h"
#include "frontend/scans.h"
#include "frontend/views.h"
