// Element-wise ops on floating tensors. Two tensors broadcast as in NumPy, and must have one dtype.
// A C++ number takes the dtype of the tensor beside it. +, - and * also take i64.
#pragma once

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
Tensor sqrt(const Tensor& x);
Tensor pow(const Tensor& x, double exponent);
Tensor pow(const Tensor& x, const Tensor& exponent);
inline Tensor pow(double base, const Tensor& exponent) {
  const DType wide = size_of(exponent.dtype()) == 2 ? DType::f32 : exponent.dtype();
  return pow(full({}, base, wide), exponent.to(wide)).to(exponent.dtype());
}
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor log(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);

/// Steps, whose results are constants. `round` takes ties to even.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);

/// The smaller and the larger of each pair. NaN wins. The winners share the gradient.
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, const Tensor& b);
inline Tensor minimum(const Tensor& a, double b) { return minimum(a, full({}, b, a.dtype())); }
inline Tensor maximum(const Tensor& a, double b) { return maximum(a, full({}, b, a.dtype())); }

/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);

/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x);

/// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³))) / 2, which is GPT-2's approximation of
/// `gelu`.
Tensor gelu_tanh(const Tensor& x);

/// x * sigmoid(x)
Tensor silu(const Tensor& x);

/// max(x, 0). Its derivative at 0 is 0.
Tensor relu(const Tensor& x);

/// x where it is positive, else slope * x. Its derivative at 0 is `slope`.
Tensor leaky_relu(const Tensor& x, double slope = 0.01);

/// x held to [low, high], with derivative 1 on the bounds. It takes i64 too. Throws unless low <=
/// high.
Tensor clamp(const Tensor& x, double low, double high);

}  // namespace tare
