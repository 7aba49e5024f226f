// Ops along axes. A negative axis counts from the end; one that is absent or repeated throws.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// How a reduction shapes its result.
struct ReduceOptions {
  bool keepdim = false;  ///< Keep the reduced axes, with size 1.
};

/// Over `axes`, or over all if there are none. They accumulate in f64.
/// The sum of integers or booleans is i64.
Tensor sum(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// The product, accumulated in f64. Its derivatives are exact where elements are 0. That of
/// integers or booleans is i64, and throws if it reaches 2^53.
Tensor prod(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// Whether any, or all, of the elements are other than 0, as booleans. Of no elements, `any` is
/// false and `all` is true.
Tensor any(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// The running sums along `axis`, accumulated in f64. Those of integers or booleans are i64.
Tensor cumsum(const Tensor& x, int axis);

/// The values alone. NaN wins. The winners share the gradient. Throws if there are no elements.
Tensor max(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// Where the first largest or smallest value stands, as i64; over several axes, counted through
/// them in row-major order. Throws if there are no elements.
Tensor argmax(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// log(sum(exp(x))), without overflow. Where x is all -infinity, the gradient is 0.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// How a variance is estimated.
struct VarianceOptions {
  Index correction = 1;  ///< The divisor is the count less this: 1 is unbiased, 0 biased.
  bool keepdim = false;
};

/// Computed in f64, about the mean.
Tensor variance(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});

/// exp(x) / sum(exp(x)) along `axis`, and its logarithm, without overflow. Elements of +infinity
/// share all the probability. A row that is all -infinity has none to share, and gives NaN.
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

}  // namespace tare
