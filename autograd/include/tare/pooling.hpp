#pragma once

#include <tare/layout.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// How a pooling window moves.
struct Pool2dOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 0;   ///< 0 stands for the window's size.
  Size2d padding = 0;  ///< At most half of the window.
};

/// The largest value in each window of images x. Among equals the first gets the gradient.
/// Throws if the window does not fit.
Tensor max_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options = {});

/// The mean of each window, in which padding counts as zeros.
Tensor avg_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options = {});

/// The same along one axis.
struct Pool1dOptions {
  Layout layout = Layout::nchw;
  Index stride = 0;
  Index padding = 0;
};

/// The same for sequences x of 3 axes.
Tensor max_pool1d(const Tensor& x, Index size, const Pool1dOptions& options = {});
Tensor avg_pool1d(const Tensor& x, Index size, const Pool1dOptions& options = {});

/// The layout of a global pooling's input.
struct GlobalPoolOptions {
  Layout layout = Layout::nchw;
};

/// Over all of space, to [N, C]. Throws unless x has 3 axes or more.
Tensor global_avg_pool(const Tensor& x, const GlobalPoolOptions& options = {});
Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options = {});

}  // namespace tare
