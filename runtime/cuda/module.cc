#include "runtime/cuda/module.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "support/status.h"

namespace argand::cuda {

absl::StatusOr<Owned<CUmodule>> LoadModule(Context& context, const schema::ProgramT& program) {
  int needed = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(program.architecture, "sm_"), &needed) &&
      needed > context.capability()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the artifact was compiled for ", program.architecture, ", but ",
                     context.name(), " is sm_", context.capability()));
  }

  const std::string text(program.code.begin(), program.code.end());
  std::array<char, 4096> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  CUmodule module = nullptr;
  const absl::Status status =
      ARGAND_CUDA_CALL(context.driver(), ModuleLoadDataEx, &module, text.c_str(), options.size(),
                       options.data(), values.data());
  if (status.ok()) return context.Own(module, context.driver().ModuleUnload);
  return InvalidArgument("cannot load the artifact's code: ", status.message(),
                         log[0] == '\0' ? "" : ": ", absl::StripAsciiWhitespace(log.data()));
}

absl::StatusOr<CUfunction> FindKernel(const Driver& driver, CUmodule module,
                                      const schema::CudaKernelT& kernel) {
  CUfunction function = nullptr;
  const CUresult result = driver.ModuleGetFunction(&function, module, kernel.symbol.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    return absl::NotFoundError("the artifact's code has no kernel '" + kernel.symbol + "'");
  }
  ARGAND_RETURN_IF_ERROR(driver.Check(result, "cuModuleGetFunction"));

  int most_threads = 0;
  ARGAND_RETURN_IF_ERROR(ARGAND_CUDA_CALL(driver, FuncGetAttribute, &most_threads,
                                          CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
  if (kernel.threads <= most_threads) return function;
  return absl::FailedPreconditionError(
      absl::StrCat("kernel '", kernel.symbol, "' needs blocks of ", kernel.threads,
                   " threads, but this GPU allows it ", most_threads));
}

}  // namespace argand::cuda
