// Matrix products, convolution and pooling.
#pragma once

#include <optional>
#include <tare/layout.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// Which side of a product is read transposed, which costs no copy.
struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// [..., m, k] by [..., k, n] gives [..., m, n]; the leading axes broadcast. A tensor with one axis
/// is a row on the left and a column on the right. Throws if the shapes or dtypes disagree.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

/// x [..., in] times the transpose of weight [out, in], plus bias [out] if there is one.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// How a convolution's window moves.
struct Conv2dOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Index groups = 1;
};

/// Images x of 4 axes with weight [out, in / groups, height, width] and bias [out], as PyTorch's.
/// Throws if the shapes or dtypes disagree or the window does not fit.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});

/// How a pooling window moves.
struct Pool2dOptions {
  Layout layout = Layout::nchw;
  std::optional<Size2d> stride{};  ///< By default, the window's size.
  Size2d padding = 0;              ///< At most half of the window.
};

/// The largest value in each window of images x. Among equals the first gets the gradient.
/// Throws if the window does not fit.
Tensor max_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options = {});

}  // namespace tare
