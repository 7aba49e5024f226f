// The ONNX forms of element-wise ops, reductions, products and ops that move elements.
#include <algorithm>
#include <cmath>

#include "translation.hpp"

namespace tare::onnx {
namespace {

// It works in whatever order its inputs come in.
Form pointwise(const std::function<std::string(Translation&, const Names&)>& write,
               std::size_t inputs = 1) {
  return [=](Translation& t) {
    const Axes order = t.present_order();
    Names names;
    for (std::size_t i = 0; i < inputs; ++i) names.push_back(t.in(i, order));
    t.give(write(t, names), order);
  };
}

Form plain(const char* op, std::size_t inputs = 1) {
  return pointwise([op](Translation& t, const Names& x) { return t.node(op, x); }, inputs);
}

// tanh(x / 2) * (exp(x) + 1), which does not cancel near 0.
std::string expm1_form(Translation& t, const Names& x) {
  return t.node("Mul", {t.node("Tanh", {t.node("Mul", {x[0], t.number(0.5)})}),
                        t.node("Add", {t.node("Exp", x), t.number(1)})});
}

// With u = 1 + x, what the sum rounded away is added back as (x - (u - 1)) / u.
std::string log1p_form(Translation& t, const Names& x) {
  const std::string one = t.number(1);
  const std::string u = t.node("Add", {x[0], one});
  const std::string lost = t.node("Div", {t.node("Sub", {x[0], t.node("Sub", {u, one})}), u});
  const std::string is_small = t.node("Less", {t.node("Abs", x), one});
  return t.node("Add", {t.node("Log", {u}), t.node("Where", {is_small, lost, t.number(0)})});
}

// Runtimes have no Where for booleans.
std::string where_form(Translation& t, const Names& x) {
  if (t.result().dtype != DType::boolean) return t.node("Where", x);
  return t.node("Or", {t.node("And", {x[0], x[1]}), t.node("And", {t.node("Not", {x[0]}), x[2]})});
}

Integers axes_of(const Translation& t) {
  const Axes& axes = t.get<Shape>("axes");
  const int rank = t.input(0).shape.rank();
  Integers resolved;
  for (const Index axis : axes) resolved.push_back(axis < 0 ? axis + rank : axis);
  std::sort(resolved.begin(), resolved.end());
  return resolved.empty() ? arange(rank).to_vector<Index>() : resolved;
}

Form reduce(const char* op) {
  return [op](Translation& t) {
    const Index keepdims = t.get<bool>("keepdim") ? 1 : 0;
    t.give(t.node(op, {t.in(0), t.integers(axes_of(t))}, {{"keepdims", keepdims}}));
  };
}

// ONNX's take one axis, so several are moved to the end and joined.
Form arg_extreme(const char* op) {
  return [op](Translation& t) {
    const Integers axes = axes_of(t);
    if (axes.size() == 1) {
      const Index keepdims = t.get<bool>("keepdim") ? 1 : 0;
      return t.give(t.node(op, {t.in(0)}, {{"axis", axes[0]}, {"keepdims", keepdims}}));
    }
    Axes order;
    for (int axis = 0; axis < t.input(0).shape.rank(); ++axis) {
      if (std::count(axes.begin(), axes.end(), axis) == 0) order.push_back(axis);
    }
    const Index kept = order.rank();
    for (const Index axis : axes) order.push_back(axis);
    const std::string rows = t.node("Flatten", {t.in(0, order)}, {{"axis", kept}});
    t.give(t.shaped("Reshape", t.node(op, {rows}, {{"axis", Index{1}}}), t.result().shape));
  };
}

Form along_axis(const char* op) {
  return [op](Translation& t) {
    Names names;
    for (std::size_t i = 0; i < t.inputs(); ++i) names.push_back(t.in(i));
    t.give(t.node(op, names, {{"axis", t.get<Index>("axis")}}));
  };
}

Form by_indices(const char* op, bool has_axis = true) {
  return [=](Translation& t) {
    t.give(t.node(op, {t.in(0), t.cast(t.in(1), t.input(1).dtype, DType::i64)},
                  {{"axis", has_axis ? t.get<Index>("axis") : 0}}));
  };
}

void matmul_form(Translation& t) {
  const bool flips[] = {t.get<bool>("transpose_a"), t.get<bool>("transpose_b")};
  if (t.result().shape.rank() == 2) {
    Names names{t.in(0), t.in(1)};
    if (t.has(2)) names.push_back(t.in(2));
    return t.give(
        t.node("Gemm", names, {{"transA", Index{flips[0]}}, {"transB", Index{flips[1]}}}));
  }
  const auto operand = [&](std::size_t i) {
    Axes order = arange(t.input(i).shape.rank()).to_vector<Index>();
    if (flips[i]) std::swap(order[-1], order[-2]);
    return t.in(i, order);
  };
  t.give(t.node("MatMul", {operand(0), operand(1)}));
}

void slice_form(Translation& t) {
  Names names{t.in(0)};
  for (const char* name : {"begin", "end", "axis", "step"})
    names.push_back(t.integers({t.get<Index>(name)}));
  t.give(t.node("Slice", names));
}

void split_form(Translation& t) {
  const Index axis = t.get<Index>("axis");
  Integers sizes;
  for (std::size_t i = 0; i < t.results(); ++i)
    sizes.push_back(t.result(i).shape[static_cast<int>(axis)]);
  const Names parts =
      t.nodes("Split", {t.in(0), t.integers(sizes)}, {{"axis", axis}}, sizes.size());
  for (std::size_t i = 0; i < parts.size(); ++i) t.give(parts[i], {}, i);
}

}  // namespace

Forms tensor_forms() {
  using T = Translation&;
  using X = const Names&;
  return {
      {"abs", plain("Abs")},
      {"add", plain("Add", 2)},
      {"argmax", arg_extreme("ArgMax")},
      {"argmin", arg_extreme("ArgMin")},
      {"broadcast_to", [](T t) { t.give(t.shaped("Expand", t.in(0), t.result().shape)); }},
      {"ceil", plain("Ceil")},
      {"clamp", pointwise([](T t, X x) {
         return t.node("Clip",
                       {x[0], t.number(t.get<double>("low")), t.number(t.get<double>("high"))});
       })},
      {"concat", along_axis("Concat")},
      {"cos", plain("Cos")},
      {"div", plain("Div", 2)},
      {"dropout", pointwise([](T t, X x) {
         return t.node("Dropout", {x[0], t.number(t.get<double>("p")), t.constant(scalar(true))});
       })},
      {"embedding", by_indices("Gather", false)},
      {"equal", plain("Equal", 2)},
      {"erf", plain("Erf")},
      {"exp", plain("Exp")},
      {"expm1", pointwise(expm1_form)},
      {"floor", plain("Floor")},
      {"gather", by_indices("GatherElements")},
      {"gelu", pointwise([](T t, X x) {
         t.need_opset(20);
         return t.node("Gelu", x);
       })},
      {"greater", plain("Greater", 2)},
      {"greater_equal", plain("GreaterOrEqual", 2)},
      {"index_select", by_indices("Gather")},
      {"leaky_relu", pointwise([](T t, X x) {
         return t.node("LeakyRelu", x, {{"alpha", t.get<double>("slope")}});
       })},
      {"less", plain("Less", 2)},
      {"less_equal", plain("LessOrEqual", 2)},
      {"linear",
       [](T t) {
         t.give(t.node("Gemm", {t.in(0), t.in(1), t.in(2)},
                       {{"transA", Index{0}}, {"transB", Index{1}}}));
       }},
      {"log", plain("Log")},
      {"log1p", pointwise(log1p_form)},
      {"log_softmax", along_axis("LogSoftmax")},
      {"matmul", matmul_form},
      {"max", reduce("ReduceMax")},
      {"maximum", plain("Max", 2)},
      {"mean", reduce("ReduceMean")},
      {"min", reduce("ReduceMin")},
      {"minimum", plain("Min", 2)},
      {"mul", plain("Mul", 2)},
      {"neg", plain("Neg")},
      {"not_equal", pointwise([](T t, X x) { return t.node("Not", {t.node("Equal", x)}); }, 2)},
      {"onnx_output", pointwise([](T, X x) { return x[0]; })},
      {"permute", [](T t) { t.give_permuted(t.get<Shape>("axes")); }},
      {"pow", pointwise([](T t, X x) {
         return t.node("Pow", {x[0], t.number(t.get<double>("exponent"))});
       })},
      {"pow_tensor", plain("Pow", 2)},
      {"relu", plain("Relu")},
      {"reshape", [](T t) { t.give(t.shaped("Reshape", t.in(0), t.result().shape)); }},
      {"round", plain("Round")},
      {"sigmoid", plain("Sigmoid")},
      {"sign", plain("Sign")},
      {"silu", pointwise([](T t, X x) {
         return t.node("Mul", {x[0], t.node("Sigmoid", x)});
       })},
      {"sin", plain("Sin")},
      {"slice", slice_form},
      {"softmax", along_axis("Softmax")},
      {"softplus", plain("Softplus")},
      {"split", split_form},
      {"sqrt", plain("Sqrt")},
      {"square", pointwise([](T t, X x) {
         return t.node("Mul", {x[0], x[0]});
       })},
      {"sub", plain("Sub", 2)},
      {"sum", reduce("ReduceSum")},
      {"tanh", plain("Tanh")},
      {"to", pointwise([](T t, X x) { return t.cast(x[0], t.input(0).dtype, t.result().dtype); })},
      {"watch", pointwise([](T, X x) { return x[0]; })},
      {"where", pointwise(where_form, 3)},
  };
}

}  // namespace tare::onnx
