// The element-wise functions and reductions that have a SIMD loop.
#pragma once

#include <string_view>

namespace tare::raw {

/// `clamp` takes its bounds as parameters, `leaky_relu` its slope and `pow` its exponent.
enum class Unary {
  neg,
  abs,
  sign,
  square,
  sqrt,
  exp,
  log,
  tanh,
  sigmoid,
  clamp,
  leaky_relu,
  pow,
  log1p,
  expm1,
  sin,
  cos,
  erf,
  softplus,
  gelu,
  silu,
  floor,
  ceil,
  round
};

/// Of (a, b). `gate` is b where low < a < high, else slope * b (exactly 0 for a slope of 0).
/// `gelu_gradient` is gelu'(a) * b, and `silu_gradient` alike.
enum class Binary { add, sub, mul, div, pow, minimum, maximum, gate, gelu_gradient, silu_gradient };

enum class Comparison { equal, not_equal, less, less_equal };

/// The numbers that some functions take.
struct Constants {
  double low = 0;
  double high = 0;
  double slope = 0;
  double exponent = 0;
};

}  // namespace tare::raw
