// NumPy's .npz format: a zip archive of NAME.npy files, stored or deflated, with or without zip64.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "runtime/data/stored_array.h"

namespace argand {

// Whether the bytes begin as a zip archive does.
bool IsZip(std::string_view bytes);

// Reads the archive's directory. A member is inflated, and its checksum checked, when it is used.
absl::StatusOr<TensorIndex> IndexNpz(std::string_view bytes);

}  // namespace argand
