// Ops along axes. A negative axis counts from the end; one that is absent or repeated throws.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// How a reduction shapes its result.
struct ReduceOptions {
  bool keepdim = false;  ///< Keep the reduced axes, with size 1.
};

/// Over `axes`, or over all if there are none. They accumulate in f64.
Tensor sum(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// Where the first largest value along `axis` stands, as i64. Throws if the axis is empty.
Tensor argmax(const Tensor& x, int axis, const ReduceOptions& options = {});

/// x - log(sum(exp(x))) along `axis`, without overflow.
Tensor log_softmax(const Tensor& x, int axis = -1);

}  // namespace tare
