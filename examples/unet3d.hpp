// A 3-D U-Net of three levels.
#pragma once

#include <tare/tare.hpp>

namespace unet {

using namespace tare;

// Two 3 x 3 x 3 convolutions. The norm after each would cancel a bias.
inline Sequential block(Index in, Index out, Layout layout) {
  Sequential layers;
  for (const Index channels : {in, out}) {
    layers.add(Conv3d{channels, out, 3, {.layout = layout, .padding = 1, .bias = false}})
        .add(InstanceNorm{out, {.layout = layout}})
        .add(ReLU{});
  }
  return layers;
}

// From volumes whose sides divide by 4 to the logits of each voxel.
struct UNet3d : Layer {
  Layout layout;
  Sequential down1;
  Sequential down2;
  Sequential bottom;
  ConvTranspose3d grow2;
  Sequential up2;
  ConvTranspose3d grow1;
  Sequential up1;
  Conv3d head;

  UNet3d(Index in_channels, Index classes, Index width, Layout chosen = Layout::nchw)
      : layout{chosen},
        down1{block(in_channels, width, layout)},
        down2{block(width, 2 * width, layout)},
        bottom{block(2 * width, 4 * width, layout)},
        grow2{4 * width, 2 * width, 2, {.layout = layout, .stride = 2}},
        up2{block(4 * width, 2 * width, layout)},
        grow1{2 * width, width, 2, {.layout = layout, .stride = 2}},
        up1{block(2 * width, width, layout)},
        head{width, classes, 1, {.layout = layout}} {}

  Tensor forward(const Tensor& x) const override {
    const int channels = layout == Layout::nchw ? 1 : -1;
    const Tensor fine = down1(x);
    const Tensor coarse = down2(max_pool3d(fine, 2, {layout}));
    Tensor y = bottom(max_pool3d(coarse, 2, {layout}));
    y = up2(concat({coarse, grow2(y)}, channels));
    return head(up1(concat({fine, grow1(y)}, channels)));
  }

  void visit(Visitor& v) override {
    v("down1", down1);
    v("down2", down2);
    v("bottom", bottom);
    v("grow2", grow2);
    v("up2", up2);
    v("grow1", grow1);
    v("up1", up1);
    v("head", head);
  }
};

}  // namespace unet
