#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

/// Softmax, or its logarithm, of each contiguous row.
struct SoftmaxLoops {
  void (*narrow)(const float* x, float* y, Index rows, Index length, bool logarithm);
  void (*wide)(const double* x, double* y, Index rows, Index length, bool logarithm);
};

}  // namespace tare::raw
