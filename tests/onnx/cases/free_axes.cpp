// Each is traced at one size, and run at another.
#include "../../../examples/unet3d.hpp"
#include "../export_cases.hpp"

void add_free_axis_cases(Cases& cases) {
  const auto free_last = [&](std::vector<onnx::FreeAxis> axes, Tensors examples) {
    cases.all.back().free_axes = std::move(axes);
    cases.all.back().examples = std::move(examples);
  };
  const GRU gru{3, 4, {.num_layers = 2, .bidirectional = true}};
  cases.add("GRU of any length", gru, {randn({5, 23, 3}), tensor({23, 1, 9, 17, 4})},
            [](const GRU& layer, const Tensors& x) {
              const auto [y, state] = layer(x[0], {.lengths = x[1]});
              return Tensors{y, state.h[-1]};
            });
  free_last({{"time", 1}}, {randn({2, 6, 3}), tensor({6, 2})});

  cases.add("LSTM of any length",
            Sequential{LSTM{3, 4},
                       [](X y) {
                         return y[{range(), -1}];
                       }},
            {5, 31, 3});
  free_last({{"time", 1}}, {randn({2, 6, 3})});

  cases.add("U-Net of any size", unet::UNet3d{1, 3, 2}, {5, 1, 12, 20, 28});
  free_last({{"depth", 2}, {"height", 3}, {"width", 4}}, {randn({2, 1, 8, 8, 8})});

  cases.add("upsampling of any size",
            Sequential{Conv2d{2, 8, 3, {.stride = 2}}, Upsample{2}, PixelShuffle{2},
                       AdaptiveAvgPool2d{3}},
            {5, 2, 21, 14});
  free_last({{"height", 2}, {"width", 3}}, {randn({2, 2, 8, 8})});

  cases.add("encoder of any length", TransformerEncoderLayer{8, 2, {.dim_feedforward = 16}},
            {randn({5, 19, 8})}, [](const TransformerEncoderLayer& layer, const Tensors& x) {
              const Tensor positions = unsqueeze(linspace(0, 1, x[0].shape()[1]), 1);
              return Tensors{layer(rotary_embedding(x[0]) + positions, {.causal = true})};
            });
  free_last({{"length", 1}}, {randn({2, 6, 8})});
}
