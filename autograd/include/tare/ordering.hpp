// Sorting along an axis, in any dtype. NaN counts as the largest value, and equal elements keep
// their order, as in PyTorch's stable sort.
#pragma once

#include <initializer_list>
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

/// The three along the last axis: `sort(x, {.descending = true})`.
inline SortResult sort(const Tensor& x, const SortOptions& options) { return sort(x, -1, options); }
inline Tensor argsort(const Tensor& x, const SortOptions& options) {
  return argsort(x, -1, options);
}
inline SortResult topk(const Tensor& x, Index k, const TopkOptions& options) {
  return topk(x, k, -1, options);
}

/// There the option needs its name, since `{}` or `{true}` would be read as an axis.
SortResult sort(const Tensor& x, std::initializer_list<bool> unnamed) = delete;
Tensor argsort(const Tensor& x, std::initializer_list<bool> unnamed) = delete;
SortResult topk(const Tensor& x, Index k, std::initializer_list<bool> unnamed) = delete;

}  // namespace tare
