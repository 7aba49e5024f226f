// Ops that move elements, of any dtype. Each copies unless the order stays as it is.
#pragma once

#include <tare/layout.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// Axis i of the result is axis `order[i]` of x. Throws unless each is named once.
Tensor permute(const Tensor& x, const Axes& order);

/// Swaps two axes.
Tensor transpose(const Tensor& x, int first = -2, int second = -1);

/// Moves the channels from where `from` has them to where `to` has them.
Tensor change_layout(const Tensor& x, Layout from, Layout to);

/// Repeats x along new leading axes and those of size 1. Throws if it does not broadcast.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// `x[begin:end:step]` along `axis`, as in Python: negative positions count from the end, and ones
/// past either end stop there. A negative `step` goes backwards. Throws if it is 0.
Tensor slice(const Tensor& x, int axis, Index begin, Index end, Index step = 1);

/// Reverses the order along each of `axes`.
Tensor flip(const Tensor& x, const Axes& axes);

/// Moves the elements `shifts[i]` places along `axes[i]`; those that pass the end come in at the
/// start. With no axes, one shift moves them in row-major order.
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {});

/// Tiles x `repeats[i]` times along axis i: [1, 2] twice is [1, 2, 1, 2]. More repeats than axes
/// add leading axes, and fewer throw.
Tensor repeat(const Tensor& x, const Shape& repeats);

/// Repeats each position along `axis`: [1, 2] twice is [1, 1, 2, 2].
Tensor repeat_interleave(const Tensor& x, Index repeats, int axis);

/// The elements at (i, i + offset) of two axes, which give way to a new last axis.
Tensor diagonal(const Tensor& x, Index offset = 0, int first = 0, int second = 1);

/// Joins tensors along `axis`. Throws unless their dtypes and other sizes agree.
Tensor concat(const Tensors& parts, int axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const Tensors& parts, int axis = 0);

/// Cuts x along `axis` into parts of `size`, of which the last may be shorter. Throws unless it is
/// positive.
Tensors split(const Tensor& x, Index size, int axis = 0);

/// The same into parts of those sizes. Throws unless they add up to the axis.
Tensors split_with_sizes(const Tensor& x, const std::vector<Index>& sizes, int axis = 0);

/// Adds an axis of size 1, and takes one away. Throws if it is not of size 1.
Tensor unsqueeze(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);

}  // namespace tare
