// The catalogue's entries for the element-wise ops, reductions and ops that move elements.
#include <tare/arithmetic.hpp>
#include <tare/indexing.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>
#include <tare/resampling.hpp>
#include <tare/shaping.hpp>

#include "entries.hpp"

namespace tare {
namespace {

Op unary(std::string_view name, Tensor (*function)(const Tensor&), Fill fill = Fill::normal) {
  return of_x(name, {}, [function](const Tensor& x, Set) { return function(x); },
              {"x", {3, 7}, fill}, {{}});
}

Op binary(std::string_view name, Tensor (*function)(const Tensor&, const Tensor&),
          Fill other = Fill::normal, Fill first = Fill::normal) {
  const auto sample = [=](const Shape& a, const Shape& b) {
    return Sample{{{"x", a, first}, {"other", b, other}}};
  };
  return {name,
          {{"x"}, {"other"}},
          {},
          [function](In in, Set) { return result(function(in("x"), in("other"))); },
          {sample({3, 5}, {3, 5}), sample({2, 3, 2}, {3, 1}), sample({}, {4}),
           sample({2, 1, 2, 1}, {2, 1, 3})}};
}

Op reduction(std::string_view name,
             Tensor (*function)(const Tensor&, const Axes&, const ReduceOptions&), Terms terms) {
  return of_x(name, {{"axes", "[]"}, {"keepdim", "false"}},
              [function](const Tensor& x, Set s) {
                return function(x, s.sizes("axes"), {s.flag("keepdim")});
              },
              {"x", {2, 3, 4}}, {{}, {"axes=1"}, {"axes=0,-1", "keepdim=true"}})
      .reducing(over_axes(terms));
}

Op along_axis(std::string_view name, Tensor (*function)(const Tensor&, int), Terms terms_of_dy) {
  return of_x(name, {{"axis", "-1"}},
              [function](const Tensor& x, Set s) { return function(x, s.axis()); },
              {"x", {2, 3, 4}}, {{}, {"axis=1"}})
      .reducing([terms_of_dy](Set s, const Shape&) {
        return Reduced{
            .terms = Terms::exponentials, .axes = {s.axis()}, .terms_of_dy = terms_of_dy};
      });
}

void add_elementwise(std::vector<Op>& ops) {
  const SampleInput any{"x", {3, 7}};
  ops.insert(
      ops.end(),
      {
          binary("add", operator+),
          binary("sub", operator-),
          binary("mul", operator*),
          binary("div", operator/, Fill::positive),
          unary("neg", operator-),
          unary("abs", abs),
          unary("square", square),
          unary("sqrt", sqrt, Fill::positive),
          unary("exp", exp),
          unary("log", log, Fill::positive),
          unary("tanh", tanh).rounding_as(tanh_kernel),
          unary("sigmoid", sigmoid).rounding_as(sigmoid_kernel),
          unary("relu", relu),
          unary("rsqrt", rsqrt, Fill::positive),
          unary("expm1", expm1).rounding_as(expm1_kernel),
          unary("log1p", log1p, Fill::positive),
          unary("sin", sin),
          unary("cos", cos),
          unary("erf", erf),
          unary("softplus", softplus).rounding_as(smooth_rectifier_kernel),
          unary("gelu", gelu).rounding_as(smooth_rectifier_kernel),
          unary("silu", silu).rounding_as(smooth_rectifier_kernel),
          binary("minimum", minimum),
          binary("maximum", maximum),
          binary("pow_tensor", pow, Fill::normal, Fill::positive).rounding_as(power_kernel),
          {"where",
           {{"condition", Role::constant}, {"x"}, {"other"}},
           {},
           [](In in, Set) { return result(where(in("condition"), in("x"), in("other"))); },
           {{{{"condition", {3, 4}, Fill::mask}, {"x", {2, 1, 4}}, {"other", {3, 1}}}}}},
          of_x("pow", {{"exponent"}},
               [](const Tensor& x, Set s) { return pow(x, s.number("exponent")); },
               {"x", {3, 7}, Fill::positive}, {{"exponent=-0.75"}, {"exponent=2"}}),
          of_x("leaky_relu", {{"slope", "0.01"}},
               [](const Tensor& x, Set s) { return leaky_relu(x, s.number("slope")); }, any,
               {{"slope=0.2"}}),
          of_x("clamp", {{"low", "-inf"}, {"high", "inf"}},
               [](const Tensor& x, Set s) { return clamp(x, s.number("low"), s.number("high")); },
               any, {{"low=-0.5", "high=1"}}),
      });
}

void add_reductions(std::vector<Op>& ops) {
  ops.insert(
      ops.end(),
      {
          reduction("sum", sum, Terms::values),
          reduction("mean", mean, Terms::values),
          along_axis("log_softmax", log_softmax, Terms::values).rounding_as(log_softmax_kernel),
          reduction("max", max, Terms::greatest),
          reduction("min", min, Terms::least),
          reduction("logsumexp", logsumexp, Terms::exponentials).rounding_as(logsumexp_kernel),
          along_axis("softmax", softmax, Terms::times_output).rounding_as(softmax_kernel),
          of_x("variance", {{"axes", "[]"}, {"correction", "1"}, {"keepdim", "false"}},
               [](const Tensor& x, Set s) {
                 return variance(x, s.sizes("axes"), {s.integer("correction"), s.flag("keepdim")});
               },
               {"x", {2, 3, 4}}, {{}, {"axes=0,2", "correction=0"}})
              .reducing(over_axes(Terms::squares)),
      });
}

void add_shaping(std::vector<Op>& ops) {
  const SampleInput block{"x", {2, 3, 4}};
  ops.insert(ops.end(),
             {
                 of_x("reshape", {{"shape"}},
                      [](const Tensor& x, Set s) { return x.reshape(s.sizes("shape")); }, block,
                      {{"shape=-1,6"}}),
                 // A narrower dtype has no finite differences to check, so the sample is the
                 // identity in f64.
                 of_x("to", {{"dtype"}}, [](const Tensor& x, Set s) { return x.to(s.dtype()); },
                      block, {{"dtype=f64"}}),
                 of_x("permute", {{"axes"}},
                      [](const Tensor& x, Set s) { return permute(x, s.sizes("axes")); }, block,
                      {{"axes=2,0,1"}, {"axes=-1,1,0"}}),
                 of_x("broadcast_to", {{"shape"}},
                      [](const Tensor& x, Set s) { return broadcast_to(x, s.sizes("shape")); },
                      {"x", {3, 1}}, {{"shape=2,3,4"}}),
                 of_x("slice", {{"axis", "0"}, {"begin", "0"}, {"end"}, {"step", "1"}},
                      [](const Tensor& x, Set s) {
                        return slice(x, s.axis(), s.integer("begin"), s.integer("end"),
                                     s.integer("step"));
                      },
                      block, {{"axis=1", "begin=1", "end=9"}, {"axis=-1", "end=-1", "step=2"}}),
                 {"concat",
                  {{"x"}, {"other"}},
                  {{"axis", "0"}},
                  [](In in, Set s) {
                    return result(concat({in("x"), in("other")}, s.axis()));
                  },
                  {{{{"x", {2, 3, 2}}, {"other", {2, 1, 2}}}, {"axis=1"}}}},
             });
}

// An op of x and integer indices.
Op indexed(std::string_view name, Tensor (*function)(const Tensor&, int, const Tensor&),
           const Shape& indices) {
  return {name,
          {{"x"}, {"indices", Role::constant}},
          {{"axis", "0"}},
          [function](In in, Set s) { return result(function(in("x"), s.axis(), in("indices"))); },
          {{{{"x", {2, 3, 3}}, {"indices", indices, Fill::indices}}, {"axis=1"}}}};
}

Tensor padded(const Tensor& x, Set s) {
  constexpr std::string_view modes[] = {"constant", "reflect", "replicate"};
  const Shape amounts = s.sizes("amounts");
  return pad(x, {amounts.begin(), amounts.end()},
             {s.choice<PadMode>("mode", modes), s.number("value")});
}

Tensor resized(const Tensor& x, Set s) {
  constexpr std::string_view modes[] = {"nearest", "bilinear"};
  return resize(x, s.size2d("size"),
                {s.layout(), s.choice<ResizeMode>("mode", modes), s.flag("align_corners")});
}

void add_indexing(std::vector<Op>& ops) {
  const SampleInput block{"x", {2, 3, 4}};
  // The parts come back in reverse order, as one result.
  const auto split_and_reverse = [](const Tensor& x, Set s) {
    const Tensors parts = split(x, s.integer("size"), s.axis());
    return concat({parts.rbegin(), parts.rend()}, s.axis());
  };
  ops.insert(
      ops.end(),
      {
          indexed("gather", gather, {2, 4, 2}),
          indexed("index_select", index_select, {5}),
          {"embedding",
           {{"x"}, {"indices", Role::constant}},
           {},
           [](In in, Set) { return result(embedding(in("indices"), in("x"))); },
           {{{{"x", {4, 2}}, {"indices", {2, 3}, Fill::indices}}}}},
          {"stack",
           {{"x"}, {"other"}},
           {{"axis", "0"}},
           [](In in, Set s) {
             return result(stack({in("x"), in("other")}, s.axis()));
           },
           {{{{"x", {2, 3}}, {"other", {2, 3}}}, {"axis=-1"}}}},
          of_x("split", {{"size"}, {"axis", "0"}}, split_and_reverse, block,
               {{"size=3", "axis=2"}}),
          of_x("transpose", {{"first", "-2"}, {"second", "-1"}},
               [](const Tensor& x, Set s) {
                 return transpose(x, s.axis("first"), s.axis("second"));
               },
               block, {{"first=0"}}),
          of_x("pad", {{"amounts"}, {"mode", "constant"}, {"value", "0"}}, padded, {"x", {3, 4}},
               {{"amounts=2,1,0,2", "mode=reflect"},
                {"amounts=0,3,1,1", "mode=replicate"},
                {"amounts=1,2", "value=3"}}),
          of_x("resize",
               {layout_attribute, {"size"}, {"mode", "nearest"}, {"align_corners", "false"}},
               resized, {"x", {1, 2, 3, 3}},
               {{"size=5,2"},
                {"size=4,5", "mode=bilinear"},
                {"size=3,2", "mode=bilinear", "align_corners=true", "layout=nhwc"},
                {"size=4", "layout=nhwc"}}),
      });
}

}  // namespace

std::vector<Op> tensor_entries() {
  std::vector<Op> ops;
  add_elementwise(ops);
  add_reductions(ops);
  add_shaping(ops);
  add_indexing(ops);
  return ops;
}

}  // namespace tare
