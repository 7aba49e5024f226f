// Sorting along an axis, in any dtype. NaN counts as the largest value, and equal elements keep
// their order, as in PyTorch's stable sort.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// Elements in order, and their i64 positions along the axis: `auto [values, indices] = sort(x)`.
struct SortResult {
  Tensor values;  ///< Differentiable.
  Tensor indices;
};

/// The direction of a sort.
struct SortOptions {
  bool descending = false;
};

/// The elements of x in order along `axis`.
SortResult sort(const Tensor& x, int axis = -1, const SortOptions& options = {});

/// The indices of that sort alone.
Tensor argsort(const Tensor& x, int axis = -1, const SortOptions& options = {});

/// Which end `topk` takes.
struct TopkOptions {
  bool largest = true;
};

/// The k largest elements along `axis`, the largest first. Throws unless the axis has so many.
SortResult topk(const Tensor& x, Index k, int axis = -1, const TopkOptions& options = {});

}  // namespace tare
