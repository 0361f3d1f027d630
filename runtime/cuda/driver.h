// The CUDA driver's functions.
#pragma once

#include <cudaTypedefs.h>

#include "absl/status/statusor.h"

// The name, the version of its typedef, and the suffix of the symbol that has that type. cuda.h's
// own macros would pick symbols that CUDA 12.0 lacks, and a bare name is often an obsolete ABI.
#define ARGAND_DRIVER_FUNCTIONS(X)         \
  X(CtxPopCurrent, 4000, "_v2")            \
  X(CtxPushCurrent, 4000, "_v2")           \
  X(DeviceGet, 2000, "")                   \
  X(DeviceGetAttribute, 2000, "")          \
  X(DeviceGetCount, 2000, "")              \
  X(DeviceGetName, 2000, "")               \
  X(DeviceGetUuid, 11040, "_v2")           \
  X(DevicePrimaryCtxRelease, 11000, "_v2") \
  X(DevicePrimaryCtxRetain, 7000, "")      \
  X(DriverGetVersion, 2020, "")            \
  X(EventCreate, 2000, "")                 \
  X(EventDestroy, 4000, "_v2")             \
  X(EventElapsedTime, 2000, "")            \
  X(EventQuery, 2000, "")                  \
  X(EventRecord, 2000, "")                 \
  X(EventSynchronize, 2000, "")            \
  X(FuncGetAttribute, 2020, "")            \
  X(GetErrorName, 6000, "")                \
  X(GraphDestroy, 10000, "")               \
  X(GraphExecDestroy, 10000, "")           \
  X(GraphInstantiateWithFlags, 11040, "")  \
  X(GraphLaunch, 10000, "")                \
  X(GraphUpload, 11010, "")                \
  X(Init, 2000, "")                        \
  X(LaunchHostFunc, 10000, "")             \
  X(LaunchKernel, 4000, "")                \
  X(MemAlloc, 3020, "_v2")                 \
  X(MemFree, 3020, "_v2")                  \
  X(MemFreeHost, 2000, "")                 \
  X(MemGetInfo, 3020, "_v2")               \
  X(MemHostAlloc, 2020, "")                \
  X(MemcpyDtoDAsync, 3020, "_v2")          \
  X(MemcpyDtoHAsync, 3020, "_v2")          \
  X(MemcpyHtoDAsync, 3020, "_v2")          \
  X(MemsetD8Async, 3020, "")               \
  X(ModuleGetFunction, 2000, "")           \
  X(ModuleLoadDataEx, 2010, "")            \
  X(ModuleUnload, 2000, "")                \
  X(PointerGetAttribute, 4000, "")         \
  X(StreamBeginCapture, 10010, "_v2")      \
  X(StreamCreate, 2000, "")                \
  X(StreamDestroy, 4000, "_v2")            \
  X(StreamEndCapture, 10000, "")           \
  X(StreamQuery, 2000, "")                 \
  X(StreamSynchronize, 2000, "")           \
  X(StreamWaitEvent, 3020, "")             \
  X(ThreadExchangeStreamCaptureMode, 10010, "")

// Calls a driver function and gives an absl::Status that names it.
#define ARGAND_CUDA_CALL(driver, name, ...) (driver).Check((driver).name(__VA_ARGS__), "cu" #name)

namespace argand::cuda {

struct Driver {
  // Loads and initialises the driver once. Without a usable one, the error is one sentence.
  static absl::StatusOr<const Driver*> Get();

  absl::Status Check(CUresult result, const char* call) const;

  // As in 12080 for CUDA 12.8.
  int version = 0;

#define ARGAND_DECLARE(name, version, suffix) PFN_cu##name##_v##version name = nullptr;
  ARGAND_DRIVER_FUNCTIONS(ARGAND_DECLARE)
#undef ARGAND_DECLARE
};

inline CUdeviceptr AddressOf(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace argand::cuda
