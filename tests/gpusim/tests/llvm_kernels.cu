// Plain C++ for LLVM's NVPTX back end, which spells things differently from nvcc.
#include "tests/gpusim/tests/llvm_formulas.h"

#define KERNEL extern "C" [[clang::nvptx_kernel]] void

namespace argand::gpusim {

KERNEL Formulas(const Word* __restrict words, const Floats4* __restrict floats,
                Word* __restrict out) {
  const int i = __nvvm_read_ptx_sreg_tid_x();
  LlvmFormulas(words[i], floats[i], out + i * kLlvmFormulas);
}

KERNEL Narrow(const float* in, _Float16* halves, __bf16* brains, float* sums) {
  const int i = __nvvm_read_ptx_sreg_tid_x();
  halves[i] = in[i];
  brains[i] = in[i];
  sums[i] = static_cast<float>(halves[i]) + static_cast<float>(brains[i]);
}

// For two warps. Every thread offers the sum, and only the first offer is taken.
KERNEL SumOfThreadIndices(Word* sum) {
  [[clang::loader_uninitialized]] static int __attribute__((address_space(3))) partials[2];
  const int thread = __nvvm_read_ptx_sreg_tid_x();
  int value = thread;
  for (int step = 16; step > 0; step /= 2) value += __nvvm_shfl_sync_bfly_i32(~0U, value, step, 31);
  if (thread % 32 == 0) partials[thread / 32] = value;
  __syncthreads();
  Word unset = 0;
  __atomic_compare_exchange_n(sum, &unset, partials[0] + partials[1], false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
}

}  // namespace argand::gpusim
