// Picking and placing by integer indices, which count from 0. One that is out of range throws, and
// as in PyTorch so does a negative one, which only `x[indices]` and `index_put` take.
#pragma once

#include <optional>
#include <tare/shaping.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// The result has the shape of `indices`, which has x's rank and is no larger outside `axis`.
/// Along axis 1 of a matrix, y[i, j] = x[i, indices[i, j]].
Tensor gather(const Tensor& x, int axis, const Tensor& indices);

/// Whole slices of x: `axis` is replaced by the axes of `indices`.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);

/// x with `values` written where `gather` would read: along axis 1 of a matrix,
/// y[i, indices[i, j]] = values[i, j]. The values are at least as large as the indices along each
/// axis. Where indices repeat, the last value stays, and only it gets a gradient.
Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);
Tensor scatter(const Tensor& x, int axis, const Tensor& indices, double value);
template <detail::LongInteger T>
Tensor scatter(const Tensor& x, int axis, const Tensor& indices, T value) {
  if (x.dtype() != DType::i64) return scatter(x, axis, indices, static_cast<double>(value));
  return scatter(x, axis, indices, broadcast_to(scalar(value), indices.shape()));
}

/// x with `values` added there. Where indices repeat, all are added.
Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);

/// x with whole slices replaced or added to, where `index_select` would read them. The indices
/// have one axis, and the values the shape of that selection.
Tensor index_copy(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);
Tensor index_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);

/// The optional parts of an embedding.
struct EmbeddingOptions {
  std::optional<Index> padding_idx{};  ///< A row that gets no gradient. -1 is the last.
};

/// The rows of weight [count, width], as [..., width] for indices [...].
Tensor embedding(const Tensor& indices, const Tensor& weight);
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options);

/// [...] to [..., classes], with 1 at each index.
Tensor one_hot(const Tensor& indices, Index classes, DType dtype = DType::f32);

}  // namespace tare
