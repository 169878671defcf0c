#include "cpu/levels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace mi::cpu {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> levels;
#if defined(__x86_64__)
  unsigned a = 0, b = 0, c = 0, d = 0;
  const bool f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      levels.push_back(__builtin_cpu_supports("avx512vnni") ? &kAvx512 : &kAvx512Bw);
    }
    levels.push_back(&kAvx2);
  }
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) levels.push_back(&kNeon);
#elif defined(__aarch64__)
  levels.push_back(&kNeon);  // Every Apple Silicon Mac has the dot product.
#endif
  levels.push_back(&kPortable);
  return levels;
}

}  // namespace mi::cpu
