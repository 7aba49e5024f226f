#include "../../../examples/unet3d.hpp"
#include "../export_cases.hpp"

void add_volume_cases(Cases& cases) {
  const Layout layout = cases.layout;
  const Shape sequences{5, 4, 11};
  const Shape volumes{5, 4, 5, 6, 7};
  cases.add("conv3d",
            Conv3d{4,
                   6,
                   {2, 3, 2},
                   {.layout = layout,
                    .stride = {2, 1, 2},
                    .padding = {1, 0, 2},
                    .dilation = {2, 1, 1},
                    .groups = 2}},
            volumes);
  cases.add("conv_transpose3d",
            ConvTranspose3d{4,
                            2,
                            {3, 2, 2},
                            {.layout = layout,
                             .stride = {3, 2, 1},
                             .padding = {1, 0, 1},
                             .output_padding = {2, 1, 0},
                             .groups = 2}},
            volumes);
  cases.add("pooling of volumes",
            Sequential{MaxPool3d{{3, 2, 2}, {layout, 1, {1, 0, 1}}}, AvgPool3d{3, {layout, 2, 1}}},
            volumes);
  cases.add("adaptive pooling of sequences",
            Sequential{AdaptiveMaxPool1d{7, {layout}}, AdaptiveAvgPool1d{3, {layout}}}, sequences);
  cases.add("adaptive pooling of images",
            Sequential{AdaptiveAvgPool2d{{4, 11}, {layout}}, AdaptiveMaxPool2d{{3, 2}, {layout}},
                       AdaptiveAvgPool2d{1, {layout}}});
  cases.add("adaptive pooling of volumes",
            Sequential{AdaptiveMaxPool3d{{3, 6, 4}, {layout}},
                       AdaptiveAvgPool3d{{2, 4, 3}, {layout}}, AdaptiveMaxPool3d{1, {layout}}},
            volumes);
  for (const Shape& shape : {sequences, volumes}) {
    const std::string rank = " at rank " + std::to_string(shape.rank());
    cases.op(
        "resizing" + rank,
        [layout](X x) {
          return resize(resize(resize(x, 9, {layout}), 4, {layout, ResizeMode::linear}), 6,
                        {layout, ResizeMode::linear, true});
        },
        shape);
    cases.add("upsampling" + rank,
              Sequential{Upsample{1.5, {layout}}, Upsample{0.75, {layout, ResizeMode::linear}},
                         Upsample{1.5, {layout, ResizeMode::linear, true}}},
              shape);
  }
  cases.add("a scale for each axis", Upsample{{1, 2, 0.5}, {layout}}, volumes);
  cases.add("pixel shuffles", Sequential{PixelShuffle{2, {layout}}, PixelUnshuffle{3, {layout}}},
            {5, 8, 3, 6});
  cases.op("integers shuffled and upsampled",
           [layout](X x) {
             const Tensor y = pixel_shuffle((10 * x).to(DType::i64), 2, {layout});
             return pixel_unshuffle(resize_by(y, 3, {layout}), 3, {layout}).to(DType::f32);
           },
           {5, 8, 3, 6});
  // 10 * 0.7 is 7, 25 * 1.16 is below 29, and 3 * 1.16 leaves a side as it is.
  const std::map<std::string, ResizeOptions> modes{{"nearest", {layout}},
                                                   {"linear", {layout, ResizeMode::linear}},
                                                   {"aligned", {layout, ResizeMode::linear, true}}};
  for (const auto& [name, options] : modes) {
    cases.add("scales that f32 rounds, " + name, Upsample{{0.7, 1.3, 1.1}, options},
              {5, 2, 10, 10, 40});
    for (const Shape& traced : {Shape{2, 2, 7, 3}, Shape{2, 2, 10, 25}}) {
      cases.add(name + " scaling traced at width " + std::to_string(traced[3]),
                Upsample{{0.7, 1.16}, options}, {5, 2, 17 - traced[2], 28 - traced[3]});
      const int height = layout == Layout::nchw ? 2 : 1;
      cases.all.back().free_axes = {{"height", height}, {"width", height + 1}};
      cases.all.back().examples = {cases.drawn(traced)};
    }
  }
  cases.add("3-D U-Net", unet::UNet3d{1, 3, 2, layout}, {5, 1, 8, 8, 12});
}
