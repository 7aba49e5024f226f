// Normalizations made of ordinary ops. They work in f64, where no square of a narrower type
// overflows.
#include <cmath>
#include <limits>
#include <tare/arithmetic.hpp>
#include <tare/norms.hpp>
#include <tare/reductions.hpp>

#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"

namespace tare {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Held above 0 before its root is taken, where the derivative would be infinite.
Tensor root(const Tensor& total, double p) {
  return pow(clamp(total, std::numeric_limits<double>::min(), infinity), 1 / p);
}

// The largest magnitude along `axes`, as a constant above 0. In that unit no power overflows.
Tensor unit_of(const Tensor& x, const Axes& axes) {
  const Tensor largest = max(abs(stop_gradient(x)), axes, {.keepdim = true});
  return clamp(largest, std::numeric_limits<double>::min(), infinity);
}

}  // namespace

Tensor lp_normalize(const Tensor& x, const LpNormalizeOptions& options) {
  require_floating("lp_normalize", x.value());
  resolve_axis("lp_normalize", options.axis, x.shape());
  if (!(options.p >= 1 && options.eps >= 0 && std::isfinite(options.p + options.eps))) {
    fail("lp_normalize: p {} must be 1 or more and eps {} 0 or more, both finite", options.p,
         options.eps);
  }
  const Tensor wide = x.to(DType::f64);
  if (x.size() == 0) return x;
  const Tensor unit = unit_of(wide, {options.axis});
  const Tensor powers = options.p == 2 ? square(wide / unit) : pow(abs(wide / unit), options.p);
  const Tensor length = unit * root(sum(powers, {options.axis}, {.keepdim = true}), options.p);
  return note_equivalent((wide / clamp(length, options.eps, infinity)).to(x.dtype()),
                         "lp_normalize", {x},
                         {{"p", options.p}, {"axis", Index{options.axis}}, {"eps", options.eps}});
}

Tensor mean_variance_normalize(const Tensor& x, const MeanVarianceOptions& options) {
  require_floating("mean_variance_normalize", x.value());
  raw::reduced_shape("mean_variance_normalize", x.shape(), options.axes, true);
  if (!(options.eps >= 0))
    fail("mean_variance_normalize: eps must be 0 or more, not {}", options.eps);
  if (x.size() == 0) return x;
  const Tensor wide = x.to(DType::f64);
  const Tensor centred = wide - mean(wide, options.axes, {.keepdim = true});
  const Tensor unit = unit_of(centred, options.axes);
  const Tensor deviation =
      unit * root(mean(square(centred / unit), options.axes, {.keepdim = true}), 2);
  return note_equivalent((centred / (deviation + options.eps)).to(x.dtype()),
                         "mean_variance_normalize", {x},
                         {{"axes", options.axes}, {"eps", options.eps}});
}

}  // namespace tare
