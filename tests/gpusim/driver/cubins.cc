#include "tests/gpusim/driver/cubins.h"

#include <elf.h>

#include <cstring>

#include "tests/gpusim/driver/driver.h"

namespace argand::gpusim {
namespace {

struct Cubin {
  std::string bytes;
  std::set<std::string> kernels;
};

std::map<std::string, std::string>& KnownPtx() {
  static auto& known = *new std::map<std::string, std::string>;
  return known;
}

thread_local std::optional<Cubin> refused;

void CheckFitsDevice(const Elf64_Ehdr& header) {
  if (header.e_machine != EM_CUDA) Violate(CUDA_ERROR_INVALID_IMAGE, "the ELF file is no cubin");
  // Version 8 of the format moved the number up a byte.
  const int capability = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xFF;
  if (capability / 10 != Architecture() / 10 || capability > Architecture()) {
    Violate(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_", capability, " cannot run on sm_",
            Architecture());
  }
}

// As the driver does, this finds the image's end from its headers.
Cubin Read(const char* image) {
  if (reinterpret_cast<uintptr_t>(image) % alignof(Elf64_Ehdr) != 0) {
    Violate(CUDA_ERROR_INVALID_IMAGE, "a cubin is aligned to 8 bytes");
  }
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  CheckFitsDevice(header);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                           header.e_shnum);
  Cubin cubin{{image, header.e_shoff + sections.size_bytes()}};
  for (const Elf64_Shdr& section : sections) {
    const std::string name = image + sections[header.e_shstrndx].sh_offset + section.sh_name;
    if (name.starts_with(".text.")) cubin.kernels.insert(name.substr(std::strlen(".text.")));
  }
  return cubin;
}

}  // namespace

bool IsCubin(const void* image) {
  return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0;
}

const std::string& PtxInPlaceOf(const void* cubin) {
  Cubin contents = Read(static_cast<const char*>(cubin));
  Counters& counters = Driver::Instance().machine.counters;
  if (const auto known = KnownPtx().find(contents.bytes); known != KnownPtx().end()) {
    ++counters.cubins_loaded;
    return known->second;
  }
  ++counters.cubins_refused;
  refused = std::move(contents);
  Refuse(CUDA_ERROR_INVALID_IMAGE);
}

void NotePtxLoad(const std::string& text, const Program& program) {
  const std::optional<Cubin> cubin = std::exchange(refused, std::nullopt);
  if (!cubin) return;
  for (const auto& [name, function] : program.functions) {
    if (!function.is_kernel || cubin->kernels.contains(name)) continue;
    Violate(CUDA_ERROR_INVALID_IMAGE, "the cubin that came before lacks the kernel ", name);
  }
  KnownPtx()[cubin->bytes] = text;
}

}  // namespace argand::gpusim
