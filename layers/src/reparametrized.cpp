#include <tare/linear_ops.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/norms.hpp>
#include <tare/random.hpp>
#include <tare/reductions.hpp>
#include <tare/reparametrized.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"

namespace tare {

Tensor detail::lengths_of(const Tensor& weight) {
  require_floating("weight_norm", weight.value(), "the weight");
  if (weight.rank() < 2) fail("weight_norm: the weight {} needs two axes or more", weight.shape());
  Axes later;
  for (int axis = 1; axis < weight.rank(); ++axis) later.push_back(axis);
  return sqrt(sum(square(weight.to(DType::f64)), later, {.keepdim = true})).to(weight.dtype());
}

Tensor weight_norm(const Tensor& v, const Tensor& g) {
  const Tensor lengths = detail::lengths_of(v);
  if (!g.defined() || g.shape() != lengths.shape() || g.dtype() != v.dtype()) {
    fail("weight_norm: g is {}, but v needs {}", describe(g.value()), describe(lengths.value()));
  }
  return v * (g / lengths);
}

detail::PowerIteration::PowerIteration(const Tensor& weight, int axis) {
  constexpr int first_iterations = 15;
  const Index rows = weight.shape()[axis];
  u = Parameter::buffer(randn({rows}, weight.dtype()));
  v = Parameter::buffer(zeros({weight.size() / rows}, weight.dtype()));
  normalize(weight.value(), axis, first_iterations);
}

Tensor detail::PowerIteration::normalize(const Tensor& weight, int axis, int iterations) const {
  const MixedPrecision full_precision{DType::f32};
  const Tensor matrix =
      (axis == 0 ? weight : transpose(weight, 0, axis)).reshape({u.shape()[0], -1});
  for (int i = 0; i < iterations; ++i) {
    Parameter{v}.assign(lp_normalize(matmul(u, matrix.value()), {.axis = 0}));
    Parameter{u}.assign(lp_normalize(matmul(matrix.value(), v), {.axis = 0}));
  }
  return weight / matmul(u, matmul(matrix, v));
}

}  // namespace tare
