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

  Vec<double> halved() const { return parts == 1 ? part[0] : part[0] + part[parts - 1]; }
  double sum() const { return sum_lanes(halved()); }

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

inline Vec<double> narrow(const Wide<double>& v) { return v.part[0]; }

inline Vec<float> narrow(const Wide<float>& v) {
#if defined(TARE_FOR_AVX512)
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(v.part[0])),
                            _mm512_cvtpd_ps(v.part[1]), 1);
#elif defined(TARE_FOR_AVX2)
  return _mm256_set_m128(_mm256_cvtpd_ps(v.part[1]), _mm256_cvtpd_ps(v.part[0]));
#else
  double wide[lanes<float>];
  float rounded[lanes<float>];
  v.write(wide);
  for (Index i = 0; i < lanes<float>; ++i) rounded[i] = static_cast<float>(wide[i]);
  return load_lanes(rounded);
#endif
}

// As many floats or doubles as one vector has doubles.

inline Vec<double> load_doubles(const double* from) { return load_lanes(from); }
inline void store_doubles(double* to, Vec<double> v) { store_lanes(to, v); }

inline Vec<double> load_doubles(const float* from) {
#if defined(TARE_FOR_AVX512)
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(TARE_FOR_AVX2)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  double wide[lanes<double>];
  for (Index i = 0; i < lanes<double>; ++i) wide[i] = from[i];
  return load_lanes(wide);
#endif
}

inline void store_doubles(float* to, Vec<double> v) {
#if defined(TARE_FOR_AVX512)
  _mm256_storeu_ps(to, _mm512_cvtpd_ps(v));
#elif defined(TARE_FOR_AVX2)
  _mm_storeu_ps(to, _mm256_cvtpd_ps(v));
#else
  double wide[lanes<double>];
  store_lanes(wide, v);
  for (Index i = 0; i < lanes<double>; ++i) to[i] = static_cast<float>(wide[i]);
#endif
}

template <class W>
inline Vec<double> rounded_to(Vec<double> v) {
  if constexpr (std::is_same_v<W, double>) return v;
  return widen(narrow(Wide<float>::from([&](Index) { return v; }))).part[0];
}

/// Adds the sum of each vector's lanes to its own total, with a third of the shuffles.
inline void add_lanes(Vec<double> a, Vec<double> b, Vec<double> c, Vec<double> d, double* totals) {
#if defined(TARE_FOR_AVX512)
  const __m512d ab = _mm512_unpacklo_pd(a, b) + _mm512_unpackhi_pd(a, b);
  const __m512d cd = _mm512_unpacklo_pd(c, d) + _mm512_unpackhi_pd(c, d);
  const __m512d all = _mm512_permutex2var_pd(ab, _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13), cd) +
                      _mm512_permutex2var_pd(ab, _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15), cd);
  const __m256d sums = _mm512_castpd512_pd256(all) + _mm512_extractf64x4_pd(all, 1);
  _mm256_storeu_pd(totals, _mm256_loadu_pd(totals) + sums);
#elif defined(TARE_FOR_AVX2)
  const __m256d ab = _mm256_unpacklo_pd(a, b) + _mm256_unpackhi_pd(a, b);
  const __m256d cd = _mm256_unpacklo_pd(c, d) + _mm256_unpackhi_pd(c, d);
  const __m256d sums = _mm256_permute2f128_pd(ab, cd, 0x21) + _mm256_blend_pd(ab, cd, 0b1100);
  _mm256_storeu_pd(totals, _mm256_loadu_pd(totals) + sums);
#else
  for (const Vec<double>& v : {a, b, c, d}) *totals++ += sum_lanes(v);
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
