// What Debian's static libraries lack to go into a shared object; see StaticLinking.cmake.
#include <cstdio>
#include <cstdlib>

// Abseil's name for stderr, which it addresses as if it were in the same binary.
FILE* abseil_stderr = stderr;

// Polly is a package of its own. Only lld's link-time optimisation would call it, and Argand gives
// lld no bitcode.
void getPollyPluginInfo() { std::abort(); }
