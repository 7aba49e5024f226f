#pragma once

#include <tare/module.hpp>
#include <tare/resampling.hpp>
#include <utility>
#include <vector>

namespace tare {

/// `resize_by`, as PyTorch's `Upsample(scale_factor=)`: `Upsample{2}`, or `Upsample{{1, 2, 2}}`.
class Upsample : public Layer {
 public:
  explicit Upsample(double scale, const ResizeOptions& options = {})
      : scales_{scale}, options_{options} {}
  explicit Upsample(std::vector<double> scales, const ResizeOptions& options = {})
      : scales_{std::move(scales)}, options_{options} {}
  Tensor forward(const Tensor& x) const override { return resize_by(x, scales_, options_); }

 private:
  std::vector<double> scales_;
  ResizeOptions options_;
};

/// An op that trades channels for pixels, as a layer.
template <Tensor (*shuffle)(const Tensor&, Index, const PixelShuffleOptions&)>
class ShuffleLayer : public Layer {
 public:
  explicit ShuffleLayer(Index factor, const PixelShuffleOptions& options = {})
      : factor_{factor}, options_{options} {}
  Tensor forward(const Tensor& x) const override { return shuffle(x, factor_, options_); }

 private:
  Index factor_;
  PixelShuffleOptions options_;
};

/// The ops of those names.
using PixelShuffle = ShuffleLayer<pixel_shuffle>;
using PixelUnshuffle = ShuffleLayer<pixel_unshuffle>;

}  // namespace tare
