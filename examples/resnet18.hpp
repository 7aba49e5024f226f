// ResNet-18, under the tensor names of timm's resnet18.
#pragma once

#include <algorithm>
#include <cmath>
#include <tare/tare.hpp>
#include <vector>

namespace resnet {

using namespace tare;

inline Conv2d conv(Index in, Index out, Index kernel, Index stride, Layout layout) {
  return {
      in, out, kernel, {.layout = layout, .stride = stride, .padding = kernel / 2, .bias = false}};
}

// Not a Residual, whose members would be named "body.0" and so on.
struct Block : Layer {
  Conv2d conv1;
  BatchNorm bn1;
  Conv2d conv2;
  BatchNorm bn2;
  Sequential downsample;  // if empty, it passes x on

  Block(Index in, Index out, Layout layout)
      : conv1{conv(in, out, 3, out / in, layout)},  // the sides halve where the channels double
        bn1{out, {.layout = layout, .activation = Activation::relu()}},
        conv2{conv(out, out, 3, 1, layout)},
        bn2{out, {.layout = layout, .activation = Activation::relu()}} {
    if (in != out)
      downsample.add(conv(in, out, 1, 2, layout)).add(BatchNorm{out, {.layout = layout}});
  }

  Tensor forward(const Tensor& x) const override {
    return bn2(conv2(bn1(conv1(x))), {.residual = downsample(x)});  // added before the ReLU
  }

  void visit(Visitor& v) override {
    v("conv1", conv1);
    v("bn1", bn1);
    v("conv2", conv2);
    v("bn2", bn2);
    v("downsample", downsample);
  }
};

// From RGB or grey images of any size, with pixels from 0 to 1, to logits.
struct ResNet18 : Layer {
  static constexpr Index width = 512;

  Layout layout;
  Conv2d conv1;
  BatchNorm bn1;
  std::vector<Sequential> stages;
  Linear fc;

  explicit ResNet18(Index classes = 1000, Layout chosen = Layout::nhwc)
      : layout{chosen},
        conv1{conv(3, 64, 7, 2, layout)},
        bn1{64, {.layout = layout, .activation = Activation::relu()}},
        fc{width, classes} {
    for (Index in = 64, out = 64; out <= width; in = out, out *= 2)
      stages.emplace_back(Block{in, out, layout}, Block{out, out, layout});
  }

  // [N, width]: what the last layer sees.
  Tensor features(const Tensor& pixels) const {
    // ImageNet's statistics. One grey channel broadcasts against the three.
    const Shape channels = layout == Layout::nchw ? Shape{3, 1, 1} : Shape{3};
    Tensor x = (pixels - tensor({0.485F, 0.456F, 0.406F}, channels)) /
               tensor({0.229F, 0.224F, 0.225F}, channels);
    x = max_pool2d(bn1(conv1(x)), 3, {.layout = layout, .stride = 2, .padding = 1});
    for (const Sequential& stage : stages) x = stage(x);
    return global_avg_pool(x, {.layout = layout});
  }

  Tensor forward(const Tensor& pixels) const override { return fc(features(pixels)); }

  void visit(Visitor& v) override {
    v("conv1", conv1);
    v("bn1", bn1);
    for (std::size_t i = 0; i < stages.size(); ++i) v("layer" + std::to_string(i + 1), stages[i]);
    v("fc", fc);
  }

  // A u8 image [channels, height, width] as a batch of one.
  Tensor batch_of(const Tensor& image) const {
    return change_layout(unsqueeze(image.to(DType::f32) / 255, 0), Layout::nchw, layout);
  }
};

// Resamples the last axis to `size` with Keys's cubic (a = -1/2), and keeps the middle `kept`.
// The weights were trained on this filter, and resize_image has the bilinear one.
inline Tensor bicubic_middle(const Tensor& x, Index size, Index kept) {
  const Index old = x.shape()[-1];
  const double scale = static_cast<double>(old) / size;
  const double first = std::nearbyint((size - kept) / 2.0);
  const Tensor centres = (arange(kept, DType::f64) + first + 0.5) * scale;
  const Tensor sources = arange(old, DType::f64).reshape({old, 1}) + 0.5;
  const Tensor d = minimum(abs(sources - centres) / std::max(scale, 1.0), 2);
  const Tensor weights = where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * square(d - 2));
  return round(clamp(matmul(x, weights / sum(weights, 0)), 0, 255));  // Pillow rounds each pass
}

// timm's preprocessing for these weights, from u8 to u8: the short side goes to 224 / 0.95, and the
// middle 224 x 224 is kept.
inline Tensor centre_crop(const Tensor& image) {
  const Index height = image.shape()[1];
  const Index width = image.shape()[2];
  const Index shorter = std::min(height, width);
  const Tensor narrowed = bicubic_middle(image.to(DType::f64), 235 * width / shorter, 224);
  return transpose(bicubic_middle(transpose(narrowed), 235 * height / shorter, 224)).to(DType::u8);
}

}  // namespace resnet
