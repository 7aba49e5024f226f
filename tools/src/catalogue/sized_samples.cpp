// Samples of any size: the inputs and attributes that go with a given x. An op that is not named
// here gives x's shape to every input of its first sample.
#include <fmt/ranges.h>

#include <algorithm>

#include "entries.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

// Channels second. No size is a multiple of a vector's or a block's.
Shape shape_for(std::string_view op) {
  static const std::map<std::string_view, Shape> shapes{
      {"batch_norm", {2, 35, 7, 11}},
      {"instance_norm", {2, 35, 7, 11}},
      {"scale_shift", {2, 35, 7, 11}},
      {"lrn", {2, 35, 7, 11}},
      {"group_norm", {2, 38, 7, 11}},
      {"layer_norm", {3, 7, 131}},
      {"rms_norm", {3, 7, 131}},
      {"add_layer_norm", {3, 7, 131}},
      {"add_rms_norm", {3, 7, 131}},
      {"weight_norm", {19, 3, 67}},
      {"mean_variance_normalize", {2, 5, 9, 67}},
      {"matmul", {2, 35, 131}},
      {"linear", {2, 35, 131}},
      {"embedding", {35, 131}},
      {"scaled_dot_product_attention", {1, 2, 131, 72}},
      {"global_max_pool", {2, 19, 7, 19}},
      {"global_avg_pool", {2, 19, 7, 19}},
      {"resize", {2, 19, 7, 19}},
      {"permute", {3, 35, 67}},
      {"transpose", {3, 35, 67}},
      {"broadcast_to", {3, 1, 131}},
  };
  if (const auto found = shapes.find(op); found != shapes.end()) return found->second;
  return op.ends_with("2d")   ? Shape{2, 19, 7, 19}
         : op.ends_with("1d") ? Shape{2, 19, 131}
                              : Shape{3, 1027};
}

int channel_axis(const Shape& x, Set s) {
  return s.layout() == Layout::nchw && x.rank() > 1 ? 1 : x.rank() - 1;
}

Index groups_of(Set s) { return std::clamp<Index>(s.integer("groups"), 1, 4096); }

std::vector<SampleInput> convolution_inputs(std::string_view op, const Shape& x, Set s) {
  const Index channels = x[channel_axis(x, s)];
  const Index groups = groups_of(s);
  const Index each = (19 + groups - 1) / groups;
  Shape weight = op.starts_with("conv_transpose") ? Shape{channels, each, 3}
                                                  : Shape{groups * each, channels / groups, 3};
  if (op.ends_with("2d")) weight.push_back(3);
  return {{"x", x}, {"weight", weight}, {"bias", {groups * each}}};
}

}  // namespace

Shape usual_shape(const Op& op, const Settings& settings) {
  Shape shape = op.sizing ? op.sizing->usual : shape_for(op.name);
  if (settings.has("groups")) {
    const Index groups = groups_of(settings);
    shape[1] = groups * std::max<Index>((shape[1] + groups - 1) / groups, 3);
  }
  if (settings.has("layout") && settings.layout() == Layout::nhwc) {
    for (int axis = 1; axis + 1 < shape.rank(); ++axis) std::swap(shape[axis], shape[axis + 1]);
  }
  return shape;
}

std::vector<std::string> sample_settings(const Op& op, const Shape& x) {
  if (op.sizing && op.sizing->settings) return op.sizing->settings(x);
  const std::string_view name = op.name;
  if (name == "reshape") return {"shape=-1"};
  if (name == "concat" || name == "gather" || name == "index_select") return {"axis=-1"};
  if (name == "slice")
    return {"axis=-1", x[-1] > 1 ? "begin=1" : "begin=0", fmt::format("end={}", x[-1])};
  if (name == "split") return {fmt::format("size={}", x[-1] / 3 + 1), "axis=-1"};
  if (name == "resize") return {"size=13,35"};
  if (name == "pad" && x.rank() == 1) return {"amounts=2,1", "mode=reflect"};
  if (name == "lp_normalize" && x.rank() == 1) return {"axis=0"};
  if (name == "permute") {
    Axes axes{x.rank() - 1};
    for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
    return {fmt::format("axes={}", fmt::join(axes, ","))};
  }
  if (name == "broadcast_to") {
    Shape shape = x.rank() < Shape::max_rank ? Shape{2} : Shape{};
    for (const Index size : x) shape.push_back(size == 1 ? 5 : size);
    return {fmt::format("shape={}", fmt::join(shape, ","))};
  }
  return op.samples[0].settings;
}

std::vector<SampleInput> sample_inputs(const Op& op, const Shape& x, const Settings& s) {
  if (op.sizing && op.sizing->inputs) return op.sizing->inputs(x, s);
  constexpr Index outputs = 35;
  const std::string_view name = op.name;
  if (name.starts_with("conv")) return convolution_inputs(name, x, s);
  if (name == "linear") return {{"x", x}, {"weight", {outputs, x[-1]}}, {"bias", {outputs}}};
  if (name == "matmul") {
    const Index inner = x[s.flag("transpose_a") && x.rank() > 1 ? -2 : -1];
    return {{"x", x},
            {"other", s.flag("transpose_b") ? Shape{outputs, inner} : Shape{inner, outputs}}};
  }
  if (name == "embedding") return {{"x", x}, {"indices", {3, 19}, Fill::indices, x[0]}};
  if (name == "gather" || name == "index_select") {
    const Index bound = x[resolve_axis(name, s.axis(), x)];
    return {{"x", x}, {"indices", name == "gather" ? x : Shape{131}, Fill::indices, bound}};
  }
  if (name == "weight_norm") {
    Shape g = x;
    for (int axis = 1; axis < g.rank(); ++axis) g[axis] = 1;
    return {{"x", x}, {"g", g}};
  }
  if (name == "cross_entropy") {
    const int classes = channel_axis(x, s);
    Shape labels;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != classes) labels.push_back(x[axis]);
    }
    return {{"x", x}, {"labels", labels, Fill::indices, x[classes]}};
  }
  std::vector<SampleInput> inputs = op.samples[0].inputs;
  for (SampleInput& input : inputs) input.shape = x;
  return inputs;
}

}  // namespace tare
