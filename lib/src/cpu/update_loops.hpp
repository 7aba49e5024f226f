// Each optimizer's update as one SIMD pass. The buffers are all f32 or all f64.
#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

#include "lib/updates.hpp"

namespace tare::raw {

struct UpdateBuffers {
  DType dtype;
  Index count;
  void* weight;
  const void* gradient;
  void* moments[2];
};

struct UpdateLoops {
  void (*sgd)(const SgdStep&, const UpdateBuffers&);
  void (*adam)(const AdamStep&, const UpdateBuffers&);
  void (*rmsprop)(const RmsStep&, const UpdateBuffers&);
};

}  // namespace tare::raw
