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
using SELU = FunctionLayer<selu>;
using Mish = FunctionLayer<mish>;
using Hardswish = FunctionLayer<hardswish>;
using Hardsigmoid = FunctionLayer<hardsigmoid>;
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

/// `elu`.
class ELU : public Layer {
 public:
  explicit ELU(double alpha = 1) : alpha_{alpha} {}
  Tensor forward(const Tensor& x) const override { return elu(x, alpha_); }

  /// The depth that it tends to far below 0.
  double alpha() const { return alpha_; }

 private:
  double alpha_;
};

/// `celu`.
class CELU : public Layer {
 public:
  explicit CELU(double alpha = 1) : alpha_{alpha} {}
  Tensor forward(const Tensor& x) const override { return celu(x, alpha_); }

  /// The depth that it tends to far below 0.
  double alpha() const { return alpha_; }

 private:
  double alpha_;
};

}  // namespace tare
