#pragma once

#include "lib/lanes.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// From two vectors in a row to their even elements and their odd ones, and back.
template <class V>
void deinterleave(V& a, V& b) {
#if defined(TARE_FOR_AVX2)
  if constexpr (std::is_same_v<V, Vec<float>>) {
    const __m256 low = _mm256_permute2f128_ps(a, b, 0x20);
    const __m256 high = _mm256_permute2f128_ps(a, b, 0x31);
    a = _mm256_shuffle_ps(low, high, 0x88);
    b = _mm256_shuffle_ps(low, high, 0xdd);
    return;
  }
#endif
  constexpr Index count = lanes<Lane<V>>;
  Lane<V> row[2 * count];
  Lane<V> parted[2 * count];
  store_lanes(row, a);
  store_lanes(row + count, b);
  for (Index i = 0; i < count; ++i) {
    parted[i] = row[2 * i];
    parted[count + i] = row[2 * i + 1];
  }
  a = load_lanes(parted);
  b = load_lanes(parted + count);
}

template <class V>
void interleave(V& a, V& b) {
#if defined(TARE_FOR_AVX2)
  if constexpr (std::is_same_v<V, Vec<float>>) {
    const __m256 low = _mm256_unpacklo_ps(a, b);
    const __m256 high = _mm256_unpackhi_ps(a, b);
    a = _mm256_permute2f128_ps(low, high, 0x20);
    b = _mm256_permute2f128_ps(low, high, 0x31);
    return;
  }
#endif
  constexpr Index count = lanes<Lane<V>>;
  Lane<V> row[2 * count];
  Lane<V> parted[2 * count];
  store_lanes(parted, a);
  store_lanes(parted + count, b);
  for (Index i = 0; i < count; ++i) {
    row[2 * i] = parted[i];
    row[2 * i + 1] = parted[count + i];
  }
  a = load_lanes(row);
  b = load_lanes(row + count);
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
