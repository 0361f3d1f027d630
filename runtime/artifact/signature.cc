#include "runtime/artifact/signature.h"

namespace argand {

std::string NameOf(DeviceKind kind) { return kind == DeviceKind::kCpu ? "cpu" : "cuda"; }

std::string NameOf(BufferRole role) {
  if (role == BufferRole::kState) return "state";
  return role == BufferRole::kInput ? "input" : "output";
}

}  // namespace argand
