// Not part of the public interface.
#pragma once

#include <span>
#include <string>

#include "runtime/artifact/signature.h"
#include "runtime/data/tensor_file.h"

namespace argand {

// Opens a file of values for these buffers, with today's names for those of an earlier release.
absl::StatusOr<TensorFile> OpenStateFile(const std::string& path,
                                         std::span<const BufferSignature> buffers);

}  // namespace argand
