// The activations as layers.
#pragma once

#include <tare/arithmetic.hpp>
#include <tare/module.hpp>

namespace tare {

/// A layer that is one function of its input, with no parameters.
template <Tensor (*function)(const Tensor&)>
class FunctionLayer : public Layer {
 public:
  FunctionLayer() = default;
  Tensor forward(const Tensor& x) const override { return function(x); }
};

/// The functions of those names.
using ReLU = FunctionLayer<relu>;
using GELU = FunctionLayer<gelu>;
using GELUTanh = FunctionLayer<gelu_tanh>;
using SiLU = FunctionLayer<silu>;
using Sigmoid = FunctionLayer<sigmoid>;
using Tanh = FunctionLayer<tanh>;

/// `leaky_relu`.
class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double slope = 0.01) : slope_{slope} {}
  Tensor forward(const Tensor& x) const override { return leaky_relu(x, slope_); }

  /// Its slope below 0.
  double slope() const { return slope_; }

 private:
  double slope_;
};

}  // namespace tare
