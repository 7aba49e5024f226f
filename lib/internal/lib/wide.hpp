// The lanes of one vector, each widened to f64. Sums are kept in these.
#pragma once

#include "lib/lanes.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

template <class W>
struct Wide {
  static constexpr Index parts = lanes<W> / lanes<double>;
  Vec<double> part[parts];

  template <class Make>
  [[gnu::always_inline]] static Wide from(const Make& make) {
    if constexpr (parts == 1) {
      return {{make(0)}};
    } else {
      return {{make(0), make(1)}};
    }
  }

  static Wide all(double value) {
    return from([=](Index) { return Vec<double>(value); });
  }
  static Wide read(const double* values) {
    return from([=](Index i) { return load_lanes(values + i * lanes<double>); });
  }

  void write(double* values) const {
    for (Index i = 0; i < parts; ++i) store_lanes(values + i * lanes<double>, part[i]);
  }

  /// Adds each lane to its own total.
  void add_to(double* totals) const { (read(totals) + *this).write(totals); }

  double sum() const { return sum_lanes(parts == 1 ? part[0] : part[0] + part[parts - 1]); }

  Wide operator+(const Wide& b) const {
    return from([&](Index i) { return part[i] + b.part[i]; });
  }
  Wide operator-(const Wide& b) const {
    return from([&](Index i) { return part[i] - b.part[i]; });
  }
};

inline Wide<double> widen(Vec<double> v) { return {{v}}; }

inline Wide<float> widen(Vec<float> v) {
#if defined(TARE_FOR_AVX512)
  return {
      {_mm512_cvtps_pd(_mm512_castps512_ps256(v)), _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1))}};
#elif defined(TARE_FOR_AVX2)
  return {
      {_mm256_cvtps_pd(_mm256_castps256_ps128(v)), _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))}};
#elif defined(TARE_FOR_SSE2)
  return {{_mm_cvtps_pd(v), _mm_cvtps_pd(_mm_movehl_ps(v, v))}};
#elif defined(TARE_FOR_NEON)
  return {{vcvt_f64_f32(vget_low_f32(v)), vcvt_high_f64_f32(v)}};
#else
  return {{v}};
#endif
}

template <class T, class Extent>
inline Wide<Work<T>> load_wide(const T* from, Extent extent) {
  return widen(load(from, extent));
}

// Converting straight from memory saves the shuffle that splits a register.
#if defined(TARE_FOR_AVX512)
inline Wide<float> load_wide(const float* from, Whole) {
  return {{_mm512_cvtps_pd(_mm256_loadu_ps(from)), _mm512_cvtps_pd(_mm256_loadu_ps(from + 8))}};
}
#elif defined(TARE_FOR_AVX2)
inline Wide<float> load_wide(const float* from, Whole) {
  return {{_mm256_cvtps_pd(_mm_loadu_ps(from)), _mm256_cvtps_pd(_mm_loadu_ps(from + 4))}};
}
#endif

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
