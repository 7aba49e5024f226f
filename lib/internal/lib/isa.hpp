// Run-time choice between the copies of a loop that were compiled for each instruction set.
#pragma once

#include <optional>
#include <string_view>

namespace tare {

enum class Isa { scalar, sse2, avx2, avx512, neon };

inline constexpr std::string_view isa_names[] = {"scalar", "sse2", "avx2", "avx512", "neon"};

/// Whether this build holds loops for `isa` and this CPU can run them.
bool is_available(Isa isa) noexcept;

/// The best available one, or the one that TARE_ISA names: nothing if that is not available.
std::optional<Isa> chosen_isa() noexcept;

/// The same, but throws. Not part of tare::kernels.
Isa required_isa();

/// A struct of function pointers. Each SIMD source file specializes this for its own table.
template <class Table, Isa>
const Table& compiled_loops() noexcept;

template <class Table>
const Table& loops_for(Isa isa) noexcept {
  switch (isa) {
#ifdef TARE_HAS_SSE2
    case Isa::sse2:
      return compiled_loops<Table, Isa::sse2>();
#endif
#ifdef TARE_HAS_AVX2
    case Isa::avx2:
      return compiled_loops<Table, Isa::avx2>();
#endif
#ifdef TARE_HAS_AVX512
    case Isa::avx512:
      return compiled_loops<Table, Isa::avx512>();
#endif
#ifdef TARE_HAS_NEON
    case Isa::neon:
      return compiled_loops<Table, Isa::neon>();
#endif
    default:
      return compiled_loops<Table, Isa::scalar>();
  }
}

template <class Table>
const Table& loops() {
  return loops_for<Table>(required_isa());
}

}  // namespace tare
