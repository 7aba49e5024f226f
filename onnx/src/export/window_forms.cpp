// The ONNX forms of convolution, pooling, padding and resizing, which have channels second.
#include <algorithm>

#include "translation.hpp"

namespace tare::onnx {
namespace {

Integers pair_of(const Translation& t, std::string_view name) {
  const Shape& sizes = t.get<Shape>(name);
  return {sizes[0], sizes[1]};
}

// The height or the width.
Index side_of(const Translation& t, const TracedValue& images, int side) {
  return images.shape[t.channels_second().rank() == 0 ? side + 2 : side + 1];
}

void give_windowed(Translation& t, const char* op, Settings attributes) {
  const Integers pads = pair_of(t, "padding");
  attributes["strides"] = pair_of(t, "stride");
  attributes["pads"] = Integers{pads[0], pads[1], pads[0], pads[1]};
  Names names{t.in(0, t.channels_second())};
  for (std::size_t i = 1; i < t.inputs(); ++i) names.push_back(t.in(i));
  t.give(t.node(op, names, attributes), t.channels_second());
}

Settings convolution_attributes(const Translation& t) {
  const Shape& weight = t.input(1).shape;
  Settings attributes;
  attributes["dilations"] = pair_of(t, "dilation");
  attributes["group"] = t.get<Index>("groups");
  attributes["kernel_shape"] = Integers{weight[2], weight[3]};
  return attributes;
}

// A transposed convolution is recorded as the gradient of a convolution.
void transposed_form(Translation& t) {
  Settings attributes = convolution_attributes(t);
  Integers extras;
  for (const int side : {0, 1}) {
    const Index reach = (side_of(t, t.input(0), side) - 1) * pair_of(t, "stride")[side] +
                        pair_of(t, "dilation")[side] * (t.input(1).shape[side + 2] - 1) + 1;
    extras.push_back(side_of(t, t.result(), side) + 2 * pair_of(t, "padding")[side] - reach);
  }
  attributes["output_padding"] = extras;
  give_windowed(t, "ConvTranspose", attributes);
}

void pad_form(Translation& t) {
  const Axes order = t.present_order();
  Integers pads;
  for (const char* side : {"before", "after"}) {
    const Shape& amounts = t.get<Shape>(side);
    for (int axis = 0; axis < amounts.rank(); ++axis)
      pads.push_back(amounts[order.rank() == 0 ? axis : static_cast<int>(order[axis])]);
  }
  const auto& mode = t.get<std::string>("mode");
  Names names{t.in(0, order), t.integers(pads)};
  if (mode == "constant") names.push_back(t.number(t.get<double>("value")));
  t.give(t.node("Pad", names, {{"mode", mode == "replicate" ? "edge" : mode}}), order);
}

void resize_form(Translation& t) {
  const Integers size = pair_of(t, "size");
  const Integers old{side_of(t, t.input(0), 0), side_of(t, t.input(0), 1)};
  const bool is_nearest = t.get<std::string>("mode") == "nearest";
  std::string y = t.in(0, t.channels_second());
  if (is_nearest && (size[0] % old[0] != 0 || size[1] % old[1] != 0)) {
    // Runtimes find the nearest pixel in f32, which at some sizes gives its neighbour.
    for (const Index side : {0, 1}) {
      Integers sources;
      for (Index i = 0; i < size[side]; ++i) sources.push_back(i * old[side] / size[side]);
      y = t.node("Gather", {y, t.integers(sources)}, {{"axis", side + 2}});
    }
    return t.give(y, t.channels_second());
  }
  const std::string leading = t.node("Shape", {y}, {{"end", Index{2}}});
  const std::string sizes = t.node("Concat", {leading, t.integers(size)}, {{"axis", Index{0}}});
  Settings attributes;
  attributes["mode"] = is_nearest ? "nearest" : "linear";
  attributes["coordinate_transformation_mode"] = is_nearest                     ? "asymmetric"
                                                 : t.get<bool>("align_corners") ? "align_corners"
                                                                                : "half_pixel";
  if (is_nearest) attributes["nearest_mode"] = "floor";
  t.give(t.node("Resize", {y, "", "", sizes}, attributes), t.channels_second());
}

}  // namespace

Forms window_forms() {
  using T = Translation&;
  return {
      {"avg_pool2d",
       [](T t) {
         const Integers size = pair_of(t, "size");
         give_windowed(t, "AveragePool", {{"kernel_shape", size}, {"count_include_pad", Index{1}}});
       }},
      {"conv2d", [](T t) { give_windowed(t, "Conv", convolution_attributes(t)); }},
      {"conv2d_backward_input", transposed_form},
      {"max_pool2d",
       [](T t) {
         give_windowed(t, "MaxPool", {{"kernel_shape", pair_of(t, "size")}});
       }},
      {"pad", pad_form},
      {"resize", resize_form},
  };
}

}  // namespace tare::onnx
