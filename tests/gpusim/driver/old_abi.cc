// A real driver exports these bare names with their oldest signatures, so binding one is a bug that
// dlsym does not report. This file cannot include cuda.h, which renames them.
#include <cstdio>
#include <cstdlib>

#define GPUSIM_OLD_ABI(name)                                                                     \
  extern "C" void name() {                                                                       \
    std::fputs("gpusim: violation: " #name " is an old ABI; bind the versioned name\n", stderr); \
    std::abort();                                                                                \
  }

GPUSIM_OLD_ABI(cuCtxPopCurrent)
GPUSIM_OLD_ABI(cuCtxPushCurrent)
GPUSIM_OLD_ABI(cuDevicePrimaryCtxRelease)
GPUSIM_OLD_ABI(cuEventDestroy)
GPUSIM_OLD_ABI(cuGraphInstantiate)
GPUSIM_OLD_ABI(cuMemAlloc)
GPUSIM_OLD_ABI(cuMemFree)
GPUSIM_OLD_ABI(cuMemGetInfo)
GPUSIM_OLD_ABI(cuMemcpyDtoDAsync)
GPUSIM_OLD_ABI(cuMemcpyDtoHAsync)
GPUSIM_OLD_ABI(cuMemcpyHtoDAsync)
GPUSIM_OLD_ABI(cuStreamBeginCapture)
GPUSIM_OLD_ABI(cuStreamDestroy)
