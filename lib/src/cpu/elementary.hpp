// Elementary functions that are right over the whole range of a lane's type. xsimd's are not: its
// exp saturates early at both ends, its log misreads subnormals, and its erf loses digits in f64.
#pragma once

#include <numbers>

#include "lib/lanes.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {
namespace full_range {

using Exact = long double (*)(long double);

#ifdef TARE_FOR_SCALAR
inline bool any(bool mask) { return mask; }
#endif

/// For what the C library does better: `function` takes and gives doubles.
template <class V, class Function>
V by_lane(Function function, V a, V b) {
  Lane<V> left[lanes<Lane<V>>];
  Lane<V> right[lanes<Lane<V>>];
  store_lanes(left, a);
  store_lanes(right, b);
  for (Index i = 0; i < lanes<Lane<V>>; ++i)
    left[i] = static_cast<Lane<V>>(function(left[i], right[i]));
  return load(left);
}

template <class V, class Function>
auto lanewise(Function function) {
  return [function](V x) { return by_lane([&](double v, double) { return function(v); }, x, x); };
}

template <class V>
[[gnu::noinline, gnu::cold]] V redo_lanes(V flags, V x, V y, Exact exact) {
  Lane<V> flag[lanes<Lane<V>>];
  Lane<V> input[lanes<Lane<V>>];
  Lane<V> output[lanes<Lane<V>>];
  store_lanes(flag, flags);
  store_lanes(input, x);
  store_lanes(output, y);
  for (Index i = 0; i < lanes<Lane<V>>; ++i) {
    if (flag[i] != 0) output[i] = static_cast<Lane<V>>(exact(input[i]));
  }
  return load_lanes(output);
}

/// `y`, but `exact(x)` in the lanes of `rare`.
template <class Mask, class V>
V patched(V y, Mask rare, V x, Exact exact) {
  return any(rare) ? redo_lanes(select(rare, splat<V>(1), splat<V>(0)), x, y, exact) : y;
}

template <class V>
V by_type(double f32, double f64) {
  return splat<V>(sizeof(Lane<V>) == 4 ? f32 : f64);
}

/// Up to this magnitude of x, exp(x) is a normal number.
template <class V>
V normal_exponent() {
  return by_type<V>(87, 708);
}

template <class V>
[[gnu::always_inline]] inline V exp(V x) {
  const V size = abs(x);
  return patched(simd::exp(x), (size > normal_exponent<V>()) && (size < by_type<V>(104, 746)), x,
                 ::expl);
}

template <class V>
V expm1(V x) {
  const V y = patched(simd::expm1(x), x > normal_exponent<V>(), x, ::expm1l);
  return select(abs(x) < splat<V>(1e-20), x, y);  // which keeps the sign of 0
}

template <class V>
[[gnu::always_inline]] inline V log(V x) {
  return patched(simd::log(x), (x > splat<V>(0)) && (x < by_type<V>(0x1p-126, 0x1p-1022)), x,
                 ::logl);
}

template <class V>
[[gnu::always_inline]] inline V log1p(V x) {
  return select(abs(x) < splat<V>(1e-20), x, simd::log1p(x));
}

template <class V>
[[gnu::always_inline]] inline V erf(V x) {
  if constexpr (sizeof(Lane<V>) == 8) {
    return lanewise<V>([](double v) { return __builtin_erf(v); })(x);
  } else {
    return simd::erf(clamp(x, splat<V>(-6), splat<V>(6)));
  }
}

template <class V>
[[gnu::always_inline]] inline V softplus(V x) {
  return positive_part(x) + full_range::log1p(full_range::exp(-abs(x)));
}

// In the left tails below, one factor is subnormal before the product is. They are computed in
// long double, from an x that is held finite.

inline long double in_tail(long double x) { return x < -1000 ? -1000 : x; }

template <class V>
[[gnu::always_inline]] inline V sigmoid(V x) {
  return patched(simd::sigmoid(x), (x < -normal_exponent<V>()) && (x > by_type<V>(-104, -746)), x,
                 ::expl);
}

template <class V>
[[gnu::always_inline]] inline V silu(V x) {
  return patched(x * simd::sigmoid(x), x < -normal_exponent<V>(), x,
                 [](long double v) { return in_tail(v) * ::expl(v); });
}

template <class V>
[[gnu::noinline]] V silu_slope(V x) {
  const V one = splat<V>(1);
  const V near = clamp(x, -normal_exponent<V>(), splat<V>(50));
  const V small = simd::exp(-abs(near));
  const V above = one / (one + small);  // sigmoid(|x|)
  const V below = small * above;
  const auto left = x < splat<V>(0);
  return patched(select(left, below, above) * fma(near, select(left, above, below), one),
                 x < -normal_exponent<V>(), x,
                 [](long double v) { return (1 + in_tail(v)) * ::expl(v); });
}

inline constexpr long double normal_peak =
    std::numbers::inv_sqrtpi_v<long double> / std::numbers::sqrt2_v<long double>;

template <class V>
V normal_reach() {
  return by_type<V>(12, 37);
}

/// The normal distribution function, within `normal_reach`. 1 + erf would cancel on the left.
template <class V>
V normal_cdf(V x) {
  const V z = x * splat<V>(-std::numbers::sqrt2 / 2);
  if constexpr (sizeof(Lane<V>) == 8) {
    return lanewise<V>([](double v) { return __builtin_erfc(v) / 2; })(z);
  } else {
    return splat<V>(0.5) * erfc(z);
  }
}

inline long double exact_normal_cdf(long double x) {
  return ::erfcl(-x / std::numbers::sqrt2_v<long double>) / 2;
}

template <class V>
[[gnu::noinline]] V gelu(V x) {
  const V reach = normal_reach<V>();
  return patched(x * normal_cdf(clamp(x, -reach, reach)), x < -reach, x,
                 [](long double v) { return in_tail(v) * exact_normal_cdf(v); });
}

template <class V>
[[gnu::noinline]] V gelu_slope(V x) {
  const V reach = normal_reach<V>();
  const V near = clamp(x, -reach, reach);
  const V slope = fma(near * splat<V>(static_cast<double>(normal_peak)),
                      simd::exp(splat<V>(-0.5) * near * near), normal_cdf(near));
  return patched(slope, x < -reach, x, [](long double v) {
    return exact_normal_cdf(v) + in_tail(v) * normal_peak * ::expl(-v * v / 2);
  });
}

}  // namespace full_range
}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
