// Each optimizer's update as one SIMD pass. The buffers are all f32 or all f64.
#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare {

struct UpdateBuffers {
  DType dtype;
  Index count;
  void* weight;
  const void* gradient;
  void* moments[2];
};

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

struct UpdateLoops {
  void (*sgd)(const SgdStep&, const UpdateBuffers&);
  void (*adam)(const AdamStep&, const UpdateBuffers&);
  void (*rmsprop)(const RmsStep&, const UpdateBuffers&);
};

}  // namespace tare
