// C = alpha op(A) op(B) + beta C, which every routine here comes down to.
#pragma once

#include <cublas_v2.h>

#include <cstdint>
#include <string>

#include "tests/gpusim/cublas/handle.h"

namespace argand::gpusim::cublas {

// A batch of matrices as the product sees them, after any transposition. Strides count elements.
struct Matrix {
  const char* name;
  const void* address;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride = 0;
  bool conjugate = false;
};

struct Product {
  const void* alpha;
  Matrix a;
  Matrix b;
  const void* beta;
  Matrix c;
  int64_t batches = 1;
  bool half_scalars = false;  // Otherwise f16 and bf16 operands have float ones.
  bool tf32 = false;
};

// Zero for a type that the stand-in lacks.
int ElementBytes(cudaDataType type);

void Enqueue(const Handle& handle, const std::string& routine, Product product);

}  // namespace argand::gpusim::cublas
