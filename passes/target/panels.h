// The layout that hoist-from-loops gives a large weight: panels of one vector's columns.
#pragma once

#include <cstdint>
#include <optional>

namespace argand::passes {

// By a matrix's strides, where it has them. Its rows are one vector apart, and its columns jump.
inline bool LiesInPanels(std::optional<int64_t> row_stride, std::optional<int64_t> column_stride,
                         int64_t lanes) {
  return row_stride == lanes && !column_stride;
}

}  // namespace argand::passes
