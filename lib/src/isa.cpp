#include "lib/isa.hpp"

#include <cstdlib>

#ifdef TARE_HAS_AVX2
#include <cpuid.h>
#endif

namespace tare {
namespace {

#ifdef TARE_HAS_AVX2
// Clang before 19 has no name for it in __builtin_cpu_supports.
bool has_f16c() noexcept {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

std::optional<Isa> choose() noexcept {
  const char* forced = std::getenv("TARE_ISA");
  for (const Isa isa : {Isa::neon, Isa::avx512, Isa::avx2, Isa::sse2, Isa::scalar}) {
    const bool wanted =
        forced == nullptr || *forced == '\0' || isa_names[static_cast<int>(isa)] == forced;
    if (wanted && is_available(isa)) return isa;
  }
  return std::nullopt;
}

}  // namespace

bool is_available(Isa isa) noexcept {
  // Unlike xsimd 8's test, the compiler's also asks whether the system saves the wide registers.
#ifdef TARE_HAS_AVX2
  if (isa == Isa::avx2) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
  }
#endif
#ifdef TARE_HAS_AVX512
  if (isa == Isa::avx512) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
  }
#endif
#ifdef TARE_HAS_SSE2
  if (isa == Isa::sse2) return true;
#endif
#ifdef TARE_HAS_NEON
  if (isa == Isa::neon) return true;
#endif
  return isa == Isa::scalar;
}

std::optional<Isa> chosen_isa() noexcept {
  static const std::optional<Isa> chosen = choose();
  return chosen;
}

}  // namespace tare
