#include "lib/isa.hpp"

#include <cstdlib>

namespace tare {
namespace {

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
#if defined(TARE_HAS_AVX2)
  // Unlike xsimd 8's test, the compiler's also asks whether the system saves the wide registers.
  __builtin_cpu_init();
  if (isa == Isa::avx2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
  }
  if (isa == Isa::sse2) return true;
#elif defined(TARE_HAS_NEON)
  if (isa == Isa::neon) return true;
#endif
  return isa == Isa::scalar;
}

std::optional<Isa> chosen_isa() noexcept {
  static const std::optional<Isa> chosen = choose();
  return chosen;
}

}  // namespace tare
