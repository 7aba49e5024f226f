// The ONNX forms of the norms. A fused activation becomes a node of its own.
#include <cmath>
#include <limits>

#include "translation.hpp"

namespace tare::onnx {
namespace {

constexpr std::size_t gamma_input = 1;
constexpr std::size_t beta_input = 2;

std::string activated(Translation& t, const std::string& z) {
  const auto* const found = t.find<std::string>("activation");
  const std::string kind = found != nullptr ? *found : "none";
  const auto clipped = [&](double low, double high) {
    return t.node("Clip", {z, t.number(low), t.number(high)});
  };
  if (kind == "none") return z;
  if (kind == "relu6") return clipped(0, 6);
  if (kind == "relu_n1_to_1") return clipped(-1, 1);
  if (kind == "relux") return clipped(0, t.get<double>("limit"));
  if (kind == "leaky_relu") return t.node("LeakyRelu", {z}, {{"alpha", t.get<double>("slope")}});
  if (kind == "silu") return t.node("Mul", {z, t.node("Sigmoid", {z})});
  if (kind == "gelu") {
    t.need_opset(20);
    return t.node("Gelu", {z});
  }
  return t.node(kind == "relu" ? "Relu" : kind == "tanh" ? "Tanh" : "Sigmoid", {z});
}

// In the dtype of x.
std::string operand_of(Translation& t, std::size_t input) {
  return t.cast(t.in(input), t.input(input).dtype, t.result().dtype);
}

std::string filled(Translation& t, const Shape& shape, double value) {
  return t.constant(full(shape, value, t.result().dtype));
}

Index channels_of(const Translation& t) {
  return t.input(0).shape[t.get<std::string>("layout") == name_of(Layout::nhwc) ? -1 : 1];
}

// Applies gamma and beta to z, which has channels second. Each is [C], [N, C] or one value.
std::string scaled_and_shifted(Translation& t, std::string z) {
  Integers space;
  for (int axis = 2; axis < t.result().shape.rank(); ++axis) space.push_back(1 - axis);
  for (const std::size_t input : {gamma_input, beta_input}) {
    if (!t.has(input)) continue;
    std::string values = operand_of(t, input);
    if (!space.empty()) values = t.node("Unsqueeze", {values, t.integers(space)});
    z = t.node(input == gamma_input ? "Mul" : "Add", {z, values});
  }
  return z;
}

// ONNX's operators need a scale and a bias for each channel. `write` is given x and those two.
void give_by_channel(Translation& t, const std::function<std::string(Names)>& write) {
  const Shape channels{channels_of(t)};
  const auto is_usual = [&](std::size_t input) {
    return !t.has(input) || t.input(input).shape == channels;
  };
  const bool are_usual = is_usual(gamma_input) && is_usual(beta_input);
  const auto given_or = [&](std::size_t input, double value) {
    return are_usual && t.has(input) ? operand_of(t, input) : filled(t, channels, value);
  };
  const std::string z =
      write({t.in(0, t.channels_second()), given_or(gamma_input, 1), given_or(beta_input, 0)});
  t.give(activated(t, are_usual ? z : scaled_and_shifted(t, z)), t.channels_second());
}

// Without running statistics it uses the batch's, which ONNX calls training.
void batch_norm_form(Translation& t) {
  give_by_channel(t, [&](Names names) {
    const Shape channels{channels_of(t)};
    const bool is_row = t.input(0).shape.rank() == 1;
    if (is_row) names[0] = t.node("Unsqueeze", {names[0], t.integers({0})});
    Settings attributes{{"epsilon", t.get<double>("eps")}};
    if (t.has(3)) {
      for (const std::size_t input : {3, 4})  // beside 16 bits they stay f32
        names.push_back(t.result().dtype == DType::f64 ? operand_of(t, input) : t.in(input));
      const double momentum = t.get<double>("momentum");
      attributes["momentum"] = t.get<std::string>("convention") == "onnx" ? momentum : 1 - momentum;
    } else {
      names.insert(names.end(), {filled(t, channels, 0), filled(t, channels, 1)});
      attributes["training_mode"] = Index{1};
      // ONNX Runtime merges equal constants, and then updates these two in place.
      attributes["momentum"] = 1.0;
    }
    std::string z = t.nodes("BatchNormalization", names, attributes, t.has(3) ? 1 : 3)[0];
    return is_row ? t.shaped("Reshape", z, channels) : z;
  });
}

// With running statistics it is batch norm.
void instance_norm_form(Translation& t) {
  if (t.has(3)) return batch_norm_form(t);
  give_by_channel(t, [&](const Names& names) {
    return t.node("InstanceNormalization", names, {{"epsilon", t.get<double>("eps")}});
  });
}

// Where the operator lets its statistics be f32, f64 input asks for more.
Settings precise_attributes(const Translation& t) {
  Settings attributes{{"epsilon", t.get<double>("eps")}};
  if (t.result().dtype == DType::f64) attributes["stash_type"] = type_of_dtype(DType::f64);
  return attributes;
}

void group_norm_form(Translation& t) {
  t.need_opset(21);
  Settings attributes = precise_attributes(t);
  attributes["num_groups"] = t.get<Index>("groups");
  give_by_channel(
      t, [&](const Names& names) { return t.node("GroupNormalization", names, attributes); });
}

void last_axes_form(Translation& t, bool is_rms) {
  if (is_rms) t.need_opset(23);
  const Shape& shape = t.input(0).shape;
  const int axis = resolve_axis("layer_norm", t.get<Index>("axis"), shape);
  Settings attributes = precise_attributes(t);
  attributes["axis"] = Index{axis} - shape.rank();
  Names names{t.in(0), t.has(gamma_input)
                           ? operand_of(t, gamma_input)
                           : filled(t, std::span{shape.begin() + axis, shape.end()}, 1)};
  if (!is_rms && t.has(beta_input)) names.push_back(operand_of(t, beta_input));
  std::string z = t.node(is_rms ? "RMSNormalization" : "LayerNormalization", names, attributes);
  if (is_rms && t.has(beta_input)) z = t.node("Add", {z, operand_of(t, beta_input)});
  t.give(activated(t, z));
}

// ONNX's LRN only goes across channels.
std::string lrn_within(Translation& t, const std::string& x, Index size, double alpha) {
  const std::string means = t.node("AveragePool", {t.node("Mul", {x, x})},
                                   {{"kernel_shape", Integers(2, size)},
                                    {"pads", Integers(4, size / 2)},
                                    {"count_include_pad", Index{1}}});
  const std::string s =
      t.node("Add", {t.node("Mul", {means, t.number(alpha)}), t.number(t.get<double>("bias"))});
  return t.node("Mul", {x, t.node("Pow", {s, t.number(-t.get<double>("beta"))})});
}

void lrn_form(Translation& t) {
  const Index size = t.get<Index>("size");
  const std::string& convention = t.get<std::string>("convention");
  const double undivided = convention == "tensorflow" ? static_cast<double>(size) : 1;
  const double alpha = t.get<double>("alpha") * undivided;
  const std::string x = t.in(0, t.channels_second());
  if (t.get<std::string>("region") == "within")
    return t.give(lrn_within(t, x, size, alpha * undivided), t.channels_second());

  // PyTorch's window of an even size is the mirror image of ONNX's.
  const auto mirrored = [&](const std::string& name) {
    if (convention != "pytorch" || size % 2 != 0) return name;
    return t.node("Slice", {name, t.integers({-1}), t.integers({INT64_MIN}), t.integers({1}),
                            t.integers({-1})});
  };
  const bool is_image = t.input(0).shape.rank() == 4;  // runtimes take nothing else
  const std::string images = is_image ? x : t.node("Reshape", {x, t.integers({0, 0, -1, 1})});
  std::string y = mirrored(t.node("LRN", {mirrored(images)},
                                  {{"size", size},
                                   {"alpha", alpha},
                                   {"beta", t.get<double>("beta")},
                                   {"bias", t.get<double>("bias")}}));
  if (!is_image) y = t.node("Reshape", {y, t.node("Shape", {x})});
  t.give(y, t.channels_second());
}

// The steps of the two norms by a length, in f64, for settings that their operators lack.
struct InParts {
  Translation& t;
  Integers axes;

  std::string input() const { return t.cast(t.in(0), t.input(0).dtype, DType::f64); }
  std::string number(double value) const { return t.constant(scalar(value)); }
  std::string reduced(const char* op, const std::string& x) const {
    return t.node(op, {x, t.integers(axes)}, {{"keepdims", Index{1}}});
  }
  std::string at_least(const std::string& x,
                       double low = std::numeric_limits<double>::min()) const {
    return t.node("Clip", {x, number(low), number(INFINITY)});
  }

  // The p-th root of the sum or mean of |x|^p, in the unit of the largest magnitude.
  std::string length(const std::string& x, double p, const char* reduction) const {
    const std::string unit = at_least(reduced("ReduceMax", t.node("Abs", {x})));
    const std::string u = t.node("Div", {x, unit});
    const std::string powers =
        p == 2 ? t.node("Mul", {u, u}) : t.node("Pow", {t.node("Abs", {u}), number(p)});
    const std::string root = t.node("Pow", {at_least(reduced(reduction, powers)), number(1 / p)});
    return t.node("Mul", {unit, root});
  }

  void give_quotient(const std::string& x, const std::string& divisor) const {
    t.give(t.cast(t.node("Div", {x, divisor}), DType::f64, t.result().dtype));
  }
};

// ONNX's two operators have no eps to set. Up to our defaults it only guards against 0.

void lp_form(Translation& t) {
  const double p = t.get<double>("p");
  const double eps = t.get<double>("eps");
  const Index axis = t.get<Index>("axis");
  if ((p == 1 || p == 2) && eps <= 1e-12)
    return t.give(
        t.node("LpNormalization", {t.in(0)}, {{"axis", axis}, {"p", static_cast<Index>(p)}}));
  const InParts parts{t, {axis < 0 ? axis + t.input(0).shape.rank() : axis}};
  const std::string x = parts.input();
  parts.give_quotient(x, parts.at_least(parts.length(x, p, "ReduceSum"), eps));
}

void mean_variance_form(Translation& t) {
  const Shape& shape = t.input(0).shape;
  const double eps = t.get<double>("eps");
  Integers axes;
  for (const Index axis : t.get<Shape>("axes"))
    axes.push_back(axis < 0 ? axis + shape.rank() : axis);
  if (axes.empty()) axes = arange(shape.rank()).to_vector<Index>();
  if (eps <= 1e-9) return t.give(t.node("MeanVarianceNormalization", {t.in(0)}, {{"axes", axes}}));
  const InParts parts{t, axes};
  const std::string x = parts.input();
  const std::string centred = t.node("Sub", {x, parts.reduced("ReduceMean", x)});
  const std::string deviation = parts.length(centred, 2, "ReduceMean");
  parts.give_quotient(centred, t.node("Add", {deviation, parts.number(eps)}));
}

}  // namespace

Forms norm_forms() {
  using T = Translation&;
  return {
      {"batch_norm", batch_norm_form},
      {"group_norm", group_norm_form},
      {"instance_norm", instance_norm_form},
      {"layer_norm", [](T t) { last_axes_form(t, false); }},
      {"lp_normalize", lp_form},
      {"lrn", lrn_form},
      {"mean_variance_normalize", mean_variance_form},
      {"rms_norm", [](T t) { last_axes_form(t, true); }},
      {"scale_shift",
       [](T t) {
         const Axes order = t.channels_second();
         t.give(activated(t, scaled_and_shifted(t, t.in(0, order))), order);
       }},
  };
}

}  // namespace tare::onnx
