#include "tests/gpusim/core/profile.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "support/file.h"
#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

void WriteProfile(const std::vector<NodeProfile>& nodes) {
  const char* path = std::getenv("GPUSIM_PROFILE");
  if (path == nullptr || *path == '\0') return;
  // A kernel's name has nothing that JSON would escape.
  const auto append = [](std::string* text, const NodeProfile& node) {
    absl::StrAppend(
        text, R"({"kernel": ")", node.kernel, R"(", "blocks": )", node.blocks, R"(, "requests": )",
        node.traffic.requests, R"(, "sectors": )", node.traffic.sectors, R"(, "requested_bytes": )",
        node.traffic.bytes, R"(, "instructions": )", node.traffic.instructions, R"(, "span": )",
        node.traffic.span, R"(, "bytes": )", node.bytes, R"(, "depth": )", node.depth, "}");
  };
  const absl::Status written =
      WriteFileAtomically(path, absl::StrCat("[", absl::StrJoin(nodes, ",\n", append), "]\n"));
  if (!written.ok()) Violate(CUDA_ERROR_UNKNOWN, "GPUSIM_PROFILE: ", written.message());
}

}  // namespace argand::gpusim
