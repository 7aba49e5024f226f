// Element-wise ops on floating tensors. Two tensors broadcast as in NumPy, and must have one dtype.
// A C++ number takes the dtype of the tensor beside it. So does a boolean tensor, as 0 and 1; with
// no other dtype beside it, it is f32. +, -, *, `abs`, `square` and `sign` also take i64.
#pragma once

#include <concepts>
#include <initializer_list>
#include <limits>
#include <tare/tensor.hpp>

namespace tare {

/// The four operations, and negation.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, double b);
Tensor operator-(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
Tensor operator/(const Tensor& a, double b);
Tensor operator+(double a, const Tensor& b);
Tensor operator-(double a, const Tensor& b);
Tensor operator*(double a, const Tensor& b);
Tensor operator/(double a, const Tensor& b);
Tensor operator-(const Tensor& x);

/// These rebind `a`; other tensors that share its values do not change.
template <class Other>
Tensor& operator+=(Tensor& a, const Other& b) {
  return a = a + b;
}
template <class Other>
Tensor& operator-=(Tensor& a, const Other& b) {
  return a = a - b;
}
template <class Other>
Tensor& operator*=(Tensor& a, const Other& b) {
  return a = a * b;
}
template <class Other>
Tensor& operator/=(Tensor& a, const Other& b) {
  return a = a / b;
}

/// The usual functions. The derivative of `abs` at 0 is 0.
Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor pow(const Tensor& x, double exponent);
Tensor pow(const Tensor& x, const Tensor& exponent);
inline Tensor pow(double base, const Tensor& exponent) {
  const DType dtype = exponent.dtype() == DType::boolean ? DType::f32 : exponent.dtype();
  const DType wide = size_of(dtype) == 2 ? DType::f32 : dtype;
  return pow(full({}, base, wide), exponent.to(wide)).to(dtype);
}
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);

/// The tangent, and the inverse circular functions, in radians. `asin` and `acos` are NaN outside
/// [-1, 1].
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);

/// The angle of the point (x, y), from -pi to pi. Its derivatives at the origin are 0.
Tensor atan2(const Tensor& y, const Tensor& x);
Tensor atan2(const Tensor& y, double x);
Tensor atan2(double y, const Tensor& x);

/// The hyperbolic functions beside `tanh`, and their inverses. `acosh` is NaN below 1, and `atanh`
/// outside [-1, 1].
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);

/// The logarithm of the gamma function's magnitude. It is infinite at 0, -1, -2 and so on.
Tensor lgamma(const Tensor& x);

/// The derivative of `lgamma`. It is -infinity at 0, and NaN at the other poles.
Tensor digamma(const Tensor& x);

/// The nth derivative of `digamma`. Throws unless n is 0 to 100.
Tensor polygamma(int n, const Tensor& x);

/// Steps, whose results are constants. `round` takes ties to even.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);

/// The smaller and the larger of each pair, in any dtype. NaN wins. The winners share the gradient.
/// Beside integers, a number must be one too.
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(double a, const Tensor& b);
Tensor maximum(double a, const Tensor& b);
inline Tensor minimum(const Tensor& a, double b) { return minimum(b, a); }
inline Tensor maximum(const Tensor& a, double b) { return maximum(b, a); }

/// The same for a 64-bit integer, which keeps every digit beside i64.
template <detail::LongInteger T>
Tensor minimum(const Tensor& a, T b) {
  return detail::with_every_digit(a, b, [&](const auto& number) { return minimum(a, number); });
}
template <detail::LongInteger T>
Tensor maximum(const Tensor& a, T b) {
  return detail::with_every_digit(a, b, [&](const auto& number) { return maximum(a, number); });
}
template <detail::LongInteger T>
Tensor minimum(T a, const Tensor& b) {
  return minimum(b, a);
}
template <detail::LongInteger T>
Tensor maximum(T a, const Tensor& b) {
  return maximum(b, a);
}

/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);

/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x);

/// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³))) / 2, which is GPT-2's approximation of
/// `gelu`.
Tensor gelu_tanh(const Tensor& x);

/// x * sigmoid(x)
Tensor silu(const Tensor& x);

/// x * tanh(softplus(x))
Tensor mish(const Tensor& x);

/// max(x, 0). Its derivative at 0 is 0.
Tensor relu(const Tensor& x);

/// x where it is positive, else slope * x. Its derivative at 0 is `slope`.
Tensor leaky_relu(const Tensor& x, double slope = 0.01);

/// x where it is positive, else alpha * (exp(x) - 1). Its derivative at 0 is `alpha`.
Tensor elu(const Tensor& x, double alpha = 1);

/// 1.0507 * elu(x, 1.6733), which keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& x);

/// x where it is positive, else alpha * (exp(x / alpha) - 1). Throws if `alpha` is 0.
Tensor celu(const Tensor& x, double alpha = 1);

/// x / 6 + 1 / 2, held to [0, 1]. Its derivative at -3 and 3 is 0.
Tensor hardsigmoid(const Tensor& x);

/// x * hardsigmoid(x). Its derivative is 0 at -3, and 1 at 3.
Tensor hardswish(const Tensor& x);

/// x held to [low, high], with derivative 1 on the bounds. It takes integers too. Throws unless
/// low <= high.
Tensor clamp(const Tensor& x, double low, double high);

namespace detail {
// Only `{}` converts to this, and it prefers a list to a number, where it would be 0.
enum class NoBound {};
using LeftOut = std::initializer_list<NoBound>;
}  // namespace detail

/// The same on one side: `clamp(x, {}, 1)` and `clamp(x, 0, {})`.
template <std::convertible_to<double> T>
Tensor clamp(const Tensor& x, detail::LeftOut /*low*/, const T& high) {
  return clamp(x, -std::numeric_limits<double>::infinity(), static_cast<double>(high));
}
template <std::convertible_to<double> T>
Tensor clamp(const Tensor& x, const T& low, detail::LeftOut /*high*/) {
  return clamp(x, static_cast<double>(low), std::numeric_limits<double>::infinity());
}
Tensor clamp(const Tensor& x, detail::LeftOut low, detail::LeftOut high) = delete;

/// min(max(x, low), high), with bounds that broadcast. The gradient goes to x where it is within
/// them, and else to the bound that is taken. Either bound may be a number, and one may be `{}`.
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);
template <Number T>
Tensor clamp(const Tensor& x, const Tensor& low, T high) {
  return clamp(low.defined() ? clamp(x, low, {}) : x, {}, static_cast<double>(high));
}
template <Number T>
Tensor clamp(const Tensor& x, T low, const Tensor& high) {
  const Tensor raised = clamp(x, static_cast<double>(low), {});
  return high.defined() ? clamp(raised, {}, high) : raised;
}

}  // namespace tare
