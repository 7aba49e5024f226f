// The convolutions as layers. Each throws unless its sizes are positive, and the groups divide both
// numbers of channels.
#pragma once

#include <tare/layers.hpp>
#include <tare/linear_ops.hpp>

namespace tare {

/// As Conv2dOptions, and whether there is a bias.
struct Conv2dLayerOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv2d` from `in` channels to `out`.
class Conv2d : public WeightedLayer {
 public:
  Conv2d(Index in, Index out, Size2d kernel, const Conv2dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;

  /// What it passes to its op.
  const Conv2dOptions& options() const { return options_; }

 private:
  Conv2dOptions options_;
};

/// As Conv1dOptions, and whether there is a bias.
struct Conv1dLayerOptions {
  Layout layout = Layout::nchw;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv1d`.
class Conv1d : public WeightedLayer {
 public:
  Conv1d(Index in, Index out, Index kernel, const Conv1dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;

  /// What it passes to its op.
  const Conv1dOptions& options() const { return options_; }

 private:
  Conv1dOptions options_;
};

/// As Conv3dOptions, and whether there is a bias.
struct Conv3dLayerOptions {
  Layout layout = Layout::nchw;
  Size3d stride = 1;
  Size3d padding = 0;
  Size3d dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv3d`.
class Conv3d : public WeightedLayer {
 public:
  Conv3d(Index in, Index out, Size3d kernel, const Conv3dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;

  /// What it passes to its op.
  const Conv3dOptions& options() const { return options_; }

 private:
  Conv3dOptions options_;
};

/// As ConvTranspose2dOptions, and whether there is a bias.
struct ConvTranspose2dLayerOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  Size2d dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv_transpose2d`.
class ConvTranspose2d : public WeightedLayer {
 public:
  ConvTranspose2d(Index in, Index out, Size2d kernel,
                  const ConvTranspose2dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;
  int output_axis() const override { return 1; }

 private:
  ConvTranspose2dOptions options_;
};

/// As ConvTranspose1dOptions, and whether there is a bias.
struct ConvTranspose1dLayerOptions {
  Layout layout = Layout::nchw;
  Index stride = 1;
  Index padding = 0;
  Index output_padding = 0;
  Index dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv_transpose1d`.
class ConvTranspose1d : public WeightedLayer {
 public:
  ConvTranspose1d(Index in, Index out, Index kernel,
                  const ConvTranspose1dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;
  int output_axis() const override { return 1; }

 private:
  ConvTranspose1dOptions options_;
};

/// As ConvTranspose3dOptions, and whether there is a bias.
struct ConvTranspose3dLayerOptions {
  Layout layout = Layout::nchw;
  Size3d stride = 1;
  Size3d padding = 0;
  Size3d output_padding = 0;
  Size3d dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv_transpose3d`.
class ConvTranspose3d : public WeightedLayer {
 public:
  ConvTranspose3d(Index in, Index out, Size3d kernel,
                  const ConvTranspose3dLayerOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;
  int output_axis() const override { return 1; }

 private:
  ConvTranspose3dOptions options_;
};

}  // namespace tare
