// The optimizers' updates, each as one pass.
#pragma once

#include <span>
#include <tare/array.hpp>
#include <variant>

namespace tare::raw {

struct SgdStep {
  double rate;
  double momentum;  ///< With 0 there is no velocity.
  double weight_decay;
  bool nesterov;
};

struct AdamStep {
  double rate;  ///< Over the first moment's bias correction.
  double beta1;
  double beta2;
  double root_correction;  ///< 1 / sqrt of the second moment's.
  double eps;
  double shrink;        ///< What decoupled weight decay leaves of a weight.
  double weight_decay;  ///< The kind that is added to the gradient.
};

struct RmsStep {
  double rate;
  double alpha;
  double eps;
  double momentum;
  double weight_decay;
};

/// Changes the weight and its moments, in place unless they are shared. All are f32, or all f64.
void update(const std::variant<SgdStep, AdamStep, RmsStep>& step, Array& weight,
            const Array& gradient, std::span<Array> moments);

}  // namespace tare::raw
