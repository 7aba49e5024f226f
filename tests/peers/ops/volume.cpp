#include <sstream>

#include "../../../examples/unet3d.hpp"
#include "subjects.hpp"

namespace {

Layout layout_given(Given given) { return given.flag("nhwc") ? Layout::nhwc : Layout::nchw; }

// One number, or several with commas between them.
std::vector<double> numbers_given(Given given, const std::string& name, double otherwise = 0) {
  if (!given.has(name)) return {otherwise};
  std::vector<double> numbers;
  std::istringstream text{given.text(name)};
  for (std::string word; std::getline(text, word, ',');) numbers.push_back(std::stod(word));
  return numbers;
}

Size3d size_given(Given given, const std::string& name, double otherwise = 0) {
  const std::vector<double> sides = numbers_given(given, name, otherwise);
  const auto at = [&](std::size_t i) { return static_cast<Index>(sides[i]); };
  return {at(0), at(sides.size() / 2), at(sides.size() - 1)};
}

Size2d flat_size_given(Given given) {
  const Size3d size = size_given(given, "size");
  return {size.depth, size.width};
}

ResizeOptions resizing_given(Given given) {
  return {layout_given(given),
          given.text("mode") == "nearest" ? ResizeMode::nearest : ResizeMode::linear,
          given.flag("align_corners")};
}

template <class Pool>
MakeSubject volume_pool_subject() {
  return of_layer([](Given g) {
    return Pool{size_given(g, "size"),
                {layout_given(g), size_given(g, "stride"), size_given(g, "padding")}};
  });
}

// For a layer that takes a size and a layout.
template <class L, class Read>
MakeSubject sized_layer_subject(Read size) {
  return of_layer([=](Given g) { return L{size(g), {layout_given(g)}}; });
}

}  // namespace

Subjects volume_subjects() {
  const auto one = [](Given g) { return g.integer("size"); };
  const auto three = [](Given g) { return size_given(g, "size"); };
  const auto factor = [](Given g) { return g.integer("factor"); };
  return {
      {"Conv3d", of_layer([](Given g) {
         return Conv3d{g.integer("in"),
                       g.integer("out"),
                       size_given(g, "kernel"),
                       {layout_given(g), size_given(g, "stride", 1), size_given(g, "padding"),
                        size_given(g, "dilation", 1), g.integer("groups", 1)}};
       })},
      {"ConvTranspose3d", of_layer([](Given g) {
         return ConvTranspose3d{g.integer("in"),
                                g.integer("out"),
                                size_given(g, "kernel"),
                                {layout_given(g), size_given(g, "stride", 1),
                                 size_given(g, "padding"), size_given(g, "output_padding"),
                                 size_given(g, "dilation", 1), g.integer("groups", 1)}};
       })},
      {"MaxPool3d", volume_pool_subject<MaxPool3d>()},
      {"AvgPool3d", volume_pool_subject<AvgPool3d>()},
      {"AdaptiveAvgPool1d", sized_layer_subject<AdaptiveAvgPool1d>(one)},
      {"AdaptiveAvgPool2d", sized_layer_subject<AdaptiveAvgPool2d>(flat_size_given)},
      {"AdaptiveAvgPool3d", sized_layer_subject<AdaptiveAvgPool3d>(three)},
      {"AdaptiveMaxPool1d", sized_layer_subject<AdaptiveMaxPool1d>(one)},
      {"AdaptiveMaxPool2d", sized_layer_subject<AdaptiveMaxPool2d>(flat_size_given)},
      {"AdaptiveMaxPool3d", sized_layer_subject<AdaptiveMaxPool3d>(three)},
      {"PixelShuffle", sized_layer_subject<PixelShuffle>(factor)},
      {"PixelUnshuffle", sized_layer_subject<PixelUnshuffle>(factor)},
      {"Upsample", of_layer([](Given g) {
         return Upsample{numbers_given(g, "scale"), resizing_given(g)};
       })},
      {"resize", of_op([=](In x, Given g) {
         return numbers_given(g, "size").size() == 1 ? resize(x[0], one(g), resizing_given(g))
                                                     : resize(x[0], three(g), resizing_given(g));
       })},
      {"pad3d", of_op([](In x, Given g) {
         return pad(x[0], {1, 2, 0, 1, 2, 1}, {static_cast<PadMode>(g.integer("mode"))});
       })},
      {"UNet3d", of_module(
                     [](Given g) {
                       return unet::UNet3d{1, 3, g.integer("width"), layout_given(g)};
                     },
                     [](const unet::UNet3d& net, In x) {
                       return cross_entropy(net(x[0]), x[1], {.layout = net.layout});
                     })},
  };
}
