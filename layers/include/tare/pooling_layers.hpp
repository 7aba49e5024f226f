#pragma once

#include <tare/module.hpp>
#include <tare/pooling.hpp>

namespace tare {

/// A pooling op with a window, as a layer.
template <class Size, class Options, Tensor (*pool)(const Tensor&, Size, const Options&)>
class WindowPool : public Layer {
 public:
  explicit WindowPool(Size size, const Options& options = {}) : size_{size}, options_{options} {}
  Tensor forward(const Tensor& x) const override { return pool(x, size_, options_); }

  /// What it passes to its op.
  Size size() const { return size_; }
  const Options& options() const { return options_; }

 private:
  Size size_;
  Options options_;
};

/// The ops of those names.
using MaxPool1d = WindowPool<Index, Pool1dOptions, max_pool1d>;
using MaxPool2d = WindowPool<Size2d, Pool2dOptions, max_pool2d>;
using MaxPool3d = WindowPool<Size3d, Pool3dOptions, max_pool3d>;
using AvgPool1d = WindowPool<Index, Pool1dOptions, avg_pool1d>;
using AvgPool2d = WindowPool<Size2d, Pool2dOptions, avg_pool2d>;
using AvgPool3d = WindowPool<Size3d, Pool3dOptions, avg_pool3d>;

/// The ops of those names, whose size is that of the result.
using AdaptiveAvgPool1d = WindowPool<Index, AdaptivePoolOptions, adaptive_avg_pool1d>;
using AdaptiveAvgPool2d = WindowPool<Size2d, AdaptivePoolOptions, adaptive_avg_pool2d>;
using AdaptiveAvgPool3d = WindowPool<Size3d, AdaptivePoolOptions, adaptive_avg_pool3d>;
using AdaptiveMaxPool1d = WindowPool<Index, AdaptivePoolOptions, adaptive_max_pool1d>;
using AdaptiveMaxPool2d = WindowPool<Size2d, AdaptivePoolOptions, adaptive_max_pool2d>;
using AdaptiveMaxPool3d = WindowPool<Size3d, AdaptivePoolOptions, adaptive_max_pool3d>;

/// A pooling op over all of space, as a layer.
template <Tensor (*pool)(const Tensor&, const GlobalPoolOptions&)>
class GlobalPool : public Layer {
 public:
  explicit GlobalPool(const GlobalPoolOptions& options = {}) : options_{options} {}
  Tensor forward(const Tensor& x) const override { return pool(x, options_); }

  /// What it passes to its op.
  const GlobalPoolOptions& options() const { return options_; }

 private:
  GlobalPoolOptions options_;
};

/// The ops of those names.
using GlobalAvgPool = GlobalPool<global_avg_pool>;
using GlobalMaxPool = GlobalPool<global_max_pool>;

}  // namespace tare
