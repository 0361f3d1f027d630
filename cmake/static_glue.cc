// What Debian's static libraries lack to go into a shared object; see StaticLinking.cmake.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

// Abseil's name for stderr, which it addresses as if it were in the same binary.
FILE* abseil_stderr = stderr;

// Polly is a package of its own. Only lld's link-time optimisation would call it, and Argand gives
// lld no bitcode.
void getPollyPluginInfo() { std::abort(); }

extern "C" void InitializeNoTarget() {}

// LLVM and libstdc++ would need glibc 2.36 for this alone, and Ubuntu 22.04 and RHEL 9 are older.
extern "C" uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) std::abort();
  return bits;
}
