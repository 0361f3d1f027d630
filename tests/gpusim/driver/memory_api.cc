// Allocations, copies and memsets. Only the asynchronous forms exist: the others do not order with
// non-blocking streams.
#include <cuda.h>

#include <cstring>
#include <vector>

#include "tests/gpusim/driver/driver.h"

namespace argand::gpusim {
namespace {

uint64_t Allocate(Driver& driver, Allocation::Kind kind, size_t size) {
  const int device = driver.CurrentContext().device;
  driver.MayWaitForDevice();
  const uint64_t address = driver.machine.memory.Allocate(kind, device, size).address;
  ++driver.machine.counters.allocations;
  return address;
}

// Does not wait, so queued work that names the memory faults when it runs.
void Free(Driver& driver, Allocation::Kind kind, uint64_t address) {
  driver.CurrentContext();
  driver.MayWaitForDevice();
  driver.machine.memory.Free(kind, address);
}

void CheckRange(Driver& driver, const Stream& stream, uint64_t address, size_t size) {
  if (size == 0) Violate(CUDA_ERROR_INVALID_VALUE, "the length is zero");
  try {
    driver.machine.memory.Resolve(stream.device, address, size);
  } catch (Failure& failure) {
    failure.code = CUDA_ERROR_INVALID_VALUE;
    throw;
  }
}

bool IsPageable(Driver& driver, const Stream& stream, const void* host) {
  const auto address = reinterpret_cast<uint64_t>(host);
  if (host == nullptr || driver.machine.memory.IsDeviceAddress(address)) {
    Violate(CUDA_ERROR_INVALID_VALUE, "the host pointer is null or points to device memory");
  }
  if (driver.machine.memory.Find(address) != nullptr) return false;
  if (stream.capture) {
    Violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a captured copy needs pinned host memory");
  }
  return true;
}

void EnqueueCopy(Driver& driver, Stream& stream, size_t size, std::function<void(Accessor&)> copy) {
  Counters& counters = driver.machine.counters;
  driver.Enqueue(stream,
                 MakeWork(driver.machine, stream.device, absl::StrCat("a copy of ", size, " bytes"),
                          [&counters, size, copy = std::move(copy)](Accessor& memory) {
                            copy(memory);
                            counters.bytes_copied += size;
                          }));
  if (!stream.capture) ++counters.copies;
}

// Between device or pinned allocations.
void Copy(Driver& driver, Stream& stream, uint64_t to, uint64_t from, size_t size) {
  CheckRange(driver, stream, to, size);
  CheckRange(driver, stream, from, size);
  if (to < from + size && from < to + size) {
    Violate(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
  }
  EnqueueCopy(driver, stream, size, [=](Accessor& memory) {
    const std::byte* source = memory.Touch(Use::kRead, from, size);
    std::memcpy(memory.Touch(Use::kWrite, to, size), source, size);
  });
}

template <typename Element>
void Fill(Driver& driver, CUstream handle, uint64_t address, Element value, size_t count) {
  Stream& stream = driver.GetStream(handle);
  const size_t size = count * sizeof value;
  CheckRange(driver, stream, address, size);
  if (address % sizeof value != 0) {
    Violate(CUDA_ERROR_INVALID_VALUE, "the address is not ", sizeof value, "-byte aligned");
  }
  const auto fill = [=](Accessor& memory) {
    std::fill_n(reinterpret_cast<Element*>(memory.Touch(Use::kWrite, address, size)), count, value);
  };
  driver.Enqueue(stream, MakeWork(driver.machine, stream.device,
                                  absl::StrCat("a memset of ", size, " bytes"), fill));
}

}  // namespace

extern "C" {

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return Call("cuMemAlloc", [&](Driver& driver) {
    Output(address) = Allocate(driver, Allocation::kDevice, size);
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return Call("cuMemFree", [&](Driver& driver) { Free(driver, Allocation::kDevice, address); });
}

CUresult cuMemHostAlloc(void** host, size_t size, unsigned /*flags*/) {
  return Call("cuMemHostAlloc", [&](Driver& driver) {
    Output(host) = reinterpret_cast<void*>(Allocate(driver, Allocation::kPinned, size));
  });
}

CUresult cuMemFreeHost(void* host) {
  return Call("cuMemFreeHost", [&](Driver& driver) {
    Free(driver, Allocation::kPinned, reinterpret_cast<uint64_t>(host));
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return Call("cuMemGetInfo", [&](Driver& driver) {
    Output(free) = driver.machine.memory.FreeBytes(driver.CurrentContext().device);
    Output(total) = Memory::kBytesPerDevice;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return Call("cuPointerGetAttribute", [&](Driver& driver) {
    const Allocation* allocation = driver.machine.memory.Find(address);
    if (allocation == nullptr) Refuse(CUDA_ERROR_INVALID_VALUE);
    int& result = Output(static_cast<int*>(value));
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      result = allocation->device;
    } else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      result = allocation->kind == Allocation::kPinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    } else {
      Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks attribute ", attribute);
    }
  });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream handle) {
  return Call("cuMemcpyHtoDAsync", [&](Driver& driver) {
    Stream& stream = driver.GetStream(handle);
    if (!IsPageable(driver, stream, from)) {
      return Copy(driver, stream, to, reinterpret_cast<uint64_t>(from), size);
    }
    CheckRange(driver, stream, to, size);
    // Pageable memory is staged during the call.
    const auto* bytes = static_cast<const std::byte*>(from);
    EnqueueCopy(driver, stream, size,
                [=, staged = std::vector(bytes, bytes + size)](Accessor& memory) {
                  std::memcpy(memory.Touch(Use::kWrite, to, size), staged.data(), size);
                });
  });
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream handle) {
  return Call("cuMemcpyDtoHAsync", [&](Driver& driver) {
    Stream& stream = driver.GetStream(handle);
    if (!IsPageable(driver, stream, to)) {
      return Copy(driver, stream, reinterpret_cast<uint64_t>(to), from, size);
    }
    // Into pageable memory the call may or may not wait, so the caller has to.
    driver.ForbidBlockingOnPeers(stream.clock);
    CheckRange(driver, stream, from, size);
    EnqueueCopy(driver, stream, size, [=](Accessor& memory) {
      std::memcpy(to, memory.Touch(Use::kRead, from, size), size);
    });
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return Call("cuMemcpyDtoDAsync",
              [&](Driver& driver) { Copy(driver, driver.GetStream(stream), to, from, size); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return Call("cuMemsetD8Async",
              [&](Driver& driver) { Fill(driver, stream, address, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return Call("cuMemsetD32Async",
              [&](Driver& driver) { Fill(driver, stream, address, value, count); });
}

}  // extern "C"

}  // namespace argand::gpusim
