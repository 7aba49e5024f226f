#pragma once

#include <tare/layout.hpp>
#include <tare/size3d.hpp>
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

/// The same along three axes.
struct Pool3dOptions {
  Layout layout = Layout::nchw;
  Size3d stride = 0;
  Size3d padding = 0;
};

/// The largest value and the mean of each window of volumes x of 5 axes.
Tensor max_pool3d(const Tensor& x, Size3d size, const Pool3dOptions& options = {});
Tensor avg_pool3d(const Tensor& x, Size3d size, const Pool3dOptions& options = {});

/// The layout of an adaptive pooling's input.
struct AdaptivePoolOptions {
  Layout layout = Layout::nchw;
};

/// The means of as many windows as `size` says. Along an axis of n places, window i of m runs from
/// floor(i n / m) to before ceil((i + 1) n / m). Throws unless old and new sizes are positive.
Tensor adaptive_avg_pool1d(const Tensor& x, Index size, const AdaptivePoolOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d size, const AdaptivePoolOptions& options = {});
Tensor adaptive_avg_pool3d(const Tensor& x, Size3d size, const AdaptivePoolOptions& options = {});

/// The largest value in each of those windows. Among equals the first gets the gradient.
Tensor adaptive_max_pool1d(const Tensor& x, Index size, const AdaptivePoolOptions& options = {});
Tensor adaptive_max_pool2d(const Tensor& x, Size2d size, const AdaptivePoolOptions& options = {});
Tensor adaptive_max_pool3d(const Tensor& x, Size3d size, const AdaptivePoolOptions& options = {});

/// The layout of a global pooling's input.
struct GlobalPoolOptions {
  Layout layout = Layout::nchw;
};

/// Over all of space, to [N, C]. Throws unless x has 3 axes or more.
Tensor global_avg_pool(const Tensor& x, const GlobalPoolOptions& options = {});
Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options = {});

}  // namespace tare
