// Ops that change the size of sequences, images and volumes.
#pragma once

#include <concepts>
#include <tare/layout.hpp>
#include <tare/size3d.hpp>
#include <tare/tensor.hpp>
#include <vector>

namespace tare {

/// What new places hold: a value, the mirror image without the edge itself, or the edge.
enum class PadMode { constant, reflect, replicate };

/// How `pad` fills.
struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// `amounts` is before and after for the last axis, then for the one before it, and so on, as in
/// PyTorch. Throws if one is negative, or reflects as many places as the axis has.
Tensor pad(const Tensor& x, const std::vector<Index>& amounts, const PadOptions& options = {});

/// As PyTorch's `interpolate` without antialiasing. The last three are one mode, at any rank.
enum class ResizeMode { nearest, bilinear, linear = bilinear, trilinear = bilinear };

/// How `resize` samples.
struct ResizeOptions {
  Layout layout = Layout::nchw;
  ResizeMode mode = ResizeMode::nearest;

  /// Not for `nearest`: line up the corner pixels' centres, not their edges.
  bool align_corners = false;
};

/// Images x of 4 axes at a new height and width. Throws unless old and new sizes are positive.
Tensor resize(const Tensor& x, Size2d size, const ResizeOptions& options = {});

namespace detail {
Tensor resize(const Tensor& x, const Shape& sizes, const ResizeOptions& options);
Tensor resize_all(const Tensor& x, Index size, const ResizeOptions& options);
}  // namespace detail

// These two are templates so that `resize(x, 4)` and `resize(x, {4})` are not ambiguous.

/// Volumes x of 5 axes at a new depth, height and width.
template <class = void>
Tensor resize(const Tensor& x, Size3d size, const ResizeOptions& options = {}) {
  return detail::resize(x, {size.depth, size.height, size.width}, options);
}

/// Sequences, images or volumes x with `size` places along each axis of space.
template <std::integral Size>
Tensor resize(const Tensor& x, Size size, const ResizeOptions& options = {}) {
  return detail::resize_all(x, static_cast<Index>(size), options);
}

/// Sequences, images or volumes x with each side `scale` times as long, rounded down, as PyTorch's
/// `interpolate(scale_factor=)`. Samples lie 1 / `scale` apart unless the corners are aligned.
/// Throws unless old and new sizes are positive.
Tensor resize_by(const Tensor& x, double scale, const ResizeOptions& options = {});

/// The same with one scale, or one for each axis of space.
Tensor resize_by(const Tensor& x, const std::vector<double>& scales,
                 const ResizeOptions& options = {});

/// The layout of a pixel shuffle's input.
struct PixelShuffleOptions {
  Layout layout = Layout::nchw;
};

/// Moves each `factor`² channels into a square of pixels: [..., C factor², H, W] gives
/// [..., C, H factor, W factor], of any dtype. Throws unless the channels divide so.
Tensor pixel_shuffle(const Tensor& x, Index factor, const PixelShuffleOptions& options = {});

/// The inverse of `pixel_shuffle`. Throws unless `factor` divides the height and the width.
Tensor pixel_unshuffle(const Tensor& x, Index factor, const PixelShuffleOptions& options = {});

}  // namespace tare
