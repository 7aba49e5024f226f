// A 3-D U-Net finds an organ and a lesion in noisy volumes, trained by fit with flips and shifts.
// Usage: segmenter [EPOCHS] [FOLDER for the weights and a report]
#include <cstdio>
#include <iostream>
#include <tare/tare.hpp>

#include "arguments.hpp"
#include "unet3d.hpp"

namespace {

using namespace tare;

constexpr Layout layout = Layout::nhwc;
constexpr Index side = 16;

// [count, side, side, side]: true inside a ball of about that radius, at a random place.
Tensor balls(Index count, double radius) {
  Tensor squares = zeros({count, 1, 1, 1});
  for (const Shape& axis : {Shape{side, 1, 1}, Shape{side, 1}, Shape{side}}) {
    const Tensor centres = radius + (side - 1 - 2 * radius) * rand({count, 1, 1, 1});
    squares = squares + square(arange(side, DType::f32).reshape(axis) - centres);
  }
  return sqrt(squares) < radius * (0.8 + 0.4 * rand({count, 1, 1, 1}));
}

// Each class is one brighter than the last, in noise too strong to tell them voxel by voxel.
TensorDataset scans(Index count) {
  const Tensor organs = balls(count, 5.5).to(DType::u8);
  const Tensor labels = where(balls(count, 3.5), 2, organs);
  const Tensor volumes = labels.to(DType::f32) + 0.5 * randn(labels.shape());
  return {unsqueeze(volumes, 1), labels, 3, {.class_names = {"background", "organ", "lesion"}}};
}

}  // namespace

int main(int argc, char** argv) try {
  manual_seed(1);
  const DataSplit data{scans(64), scans(16)};
  unet::UNet3d model{1, data.train.classes(), 8, layout};

  const auto print = [](const EpochMetrics& metrics) {
    std::printf("epoch %2d  loss %.4f  test IoU %.3f  Dice %.3f\n", static_cast<int>(metrics.epoch),
                metrics.train_loss, metrics.test.iou, metrics.test.dice);
  };
  const FitResult result = fit(model, data,
                               {.epochs = argc > 1 ? whole_number("EPOCHS", argv[1]) : 16,
                                .batch_size = 2,
                                .learning_rate = 0.02,
                                .flip = true,
                                .crop = 2,
                                .layout = layout,
                                .on_epoch = print,
                                .out = argc > 2 ? argv[2] : "",
                                .title = "A 3-D U-Net"});

  const EpochMetrics& last = result.history.back();
  if (last.assessment) std::puts(summary_of(*last.assessment).c_str());
  return last.test.dice > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "segmenter: " << error.what() << '\n';
  return 1;
}
