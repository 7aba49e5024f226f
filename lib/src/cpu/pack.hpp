// The vector that the functors of lib/functions.hpp compute on.
#pragma once

#include "arctangent.hpp"
#include "elementary.hpp"
#include "gamma.hpp"
#include "nan.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// It mixes with plain numbers, and its functions are those of `full_range`.
template <class W>
struct Pack {
  using V = Vec<W>;
  using Mask = decltype(V{} < V{});

  V v;

  static Pack of(V lanes) {
    Pack pack;
    pack.v = lanes;
    return pack;
  }
  Pack() = default;
  Pack(double value) : v(static_cast<W>(value)) {}

  friend Pack operator+(Pack a, Pack b) { return of(a.v + b.v); }
  friend Pack operator-(Pack a, Pack b) { return of(a.v - b.v); }
  friend Pack operator*(Pack a, Pack b) { return of(a.v * b.v); }
  friend Pack operator/(Pack a, Pack b) { return of(a.v / b.v); }
  friend Pack operator-(Pack x) { return of(full_range::flip_sign(x.v, splat<V>(-1))); }
  friend Mask operator<(Pack a, Pack b) { return a.v < b.v; }
  friend Mask operator>(Pack a, Pack b) { return a.v > b.v; }
  friend Mask operator<=(Pack a, Pack b) { return a.v <= b.v; }
  friend Mask operator==(const Pack& a, const Pack& b) { return a.v == b.v; }

  friend Pack choose(Mask mask, Pack a, Pack b) { return of(select(mask, a.v, b.v)); }
  friend Pack zero_if(Mask mask, Pack x) { return of(zero_where(mask, x.v)); }
  friend Pack nan_or(Pack x, Pack otherwise) { return choose(is_nan(x.v), x, otherwise); }
  friend Pack fma(Pack a, Pack b, Pack c) { return of(simd::fma(a.v, b.v, c.v)); }
  friend Pack abs(Pack x) { return of(simd::abs(x.v)); }
  friend Pack flip_sign(Pack x, Pack sign) { return of(full_range::flip_sign(x.v, sign.v)); }
  friend Pack sqrt(Pack x) { return of(simd::sqrt(x.v)); }
  friend Pack round(Pack x) { return of(full_range::round(x.v)); }
  friend Pack exp(Pack x) { return of(full_range::exp(x.v)); }
  friend Pack expm1(Pack x) { return of(full_range::expm1(x.v)); }
  friend Pack log(Pack x) { return of(full_range::log(x.v)); }
  friend Pack log2(Pack x) { return of(full_range::log<2>(x.v)); }
  friend Pack log10(Pack x) { return of(full_range::log<10>(x.v)); }
  friend Pack log1p(Pack x) { return of(full_range::log1p(x.v)); }
  friend Pack tanh(Pack x) { return of(full_range::tanh(x.v)); }
  friend Pack sin(Pack x) { return of(full_range::sine<0>(x.v)); }
  friend Pack cos(Pack x) { return of(full_range::sine<1>(x.v)); }
  friend Pack tan(Pack x) { return of(full_range::tan(x.v)); }
  friend Pack atan2(Pack y, Pack x) { return of(full_range::atan2(y.v, x.v)); }
  friend Pack atan2_slope(Pack y, Pack x) { return of(full_range::atan2_slope(y.v, x.v)); }
  friend Pack lgamma(Pack x) { return of(full_range::lgamma(x.v)); }
  friend Pack digamma(Pack x) { return of(full_range::digamma(x.v)); }
  friend Pack polygamma(int n, Pack x) { return of(full_range::polygamma(n, x.v)); }
  friend Pack erf(Pack x) { return of(full_range::erf(x.v)); }
  friend Pack normal_tail_ratio(Pack x) { return of(full_range::normal_tail_ratio(x.v)); }

  /// exp(x) for |x| up to 86, in fewer steps.
  friend Pack near_exp(Pack x) { return of(full_range::Exponential<V>{x.v}.value()); }

  /// factor * exp(x), with no underflow between the two.
  friend Pack times_exp(Pack factor, Pack x) { return of(full_range::times_exp(factor.v, x.v)); }

  /// `choose(mask, rare(), usual)`, where the mask is seldom set in any lane.
  template <class Rare>
  friend Pack unless(Mask mask, const Rare& rare, Pack usual) {
    return full_range::is_set_anywhere(mask) ? choose(mask, rare(), usual) : usual;
  }

  friend Pack pow(Pack x, double exponent) {
    double exponents[lanes<W>];
    for (double& each : exponents) each = exponent;
    return of(full_range::pow(x.v, exponents));
  }
  friend Pack pow(Pack x, Pack exponent) {
    W given[lanes<W>];
    store_lanes(given, exponent.v);
    double exponents[lanes<W>];
    for (Index i = 0; i < lanes<W>; ++i) exponents[i] = given[i];
    return of(full_range::pow(x.v, exponents));
  }
};

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
