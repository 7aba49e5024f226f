// Matrix products and convolutions.
#pragma once

#include <tare/layout.hpp>
#include <tare/size3d.hpp>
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

/// The same along one axis.
struct Conv1dOptions {
  Layout layout = Layout::nchw;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  Index groups = 1;
};

/// Sequences x of 3 axes with weight [out, in / groups, length].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});

/// The same along three axes.
struct Conv3dOptions {
  Layout layout = Layout::nchw;
  Size3d stride = 1;
  Size3d padding = 0;
  Size3d dilation = 1;
  Index groups = 1;
};

/// Convolves volumes x of 5 axes with weight [out, in / groups, depth, height, width].
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});

/// The window of the convolution that a transposed one reverses.
struct ConvTranspose2dOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;  ///< Added to the result's size; less than the stride.
  Size2d dilation = 1;
  Index groups = 1;
};

/// With weight [in, out / groups, height, width]. A side of the result is
/// (side - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});

/// The same along one axis.
struct ConvTranspose1dOptions {
  Layout layout = Layout::nchw;
  Index stride = 1;
  Index padding = 0;
  Index output_padding = 0;
  Index dilation = 1;
  Index groups = 1;
};

/// With weight [in, out / groups, length].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose1dOptions& options = {});

/// The same along three axes.
struct ConvTranspose3dOptions {
  Layout layout = Layout::nchw;
  Size3d stride = 1;
  Size3d padding = 0;
  Size3d output_padding = 0;
  Size3d dilation = 1;
  Index groups = 1;
};

/// The transposed convolution of volumes, with weight [in, out / groups, depth, height, width].
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose3dOptions& options = {});

}  // namespace tare
