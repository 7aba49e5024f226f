// The catalogue's entries for the ops of autograd, and the losses.
#include <tare/arithmetic.hpp>
#include <tare/linear_ops.hpp>
#include <tare/losses.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "entries.hpp"

namespace tare {
namespace {

using In = const Named&;
using Set = const Settings&;

// An op of x alone, with one sample for each list of settings.
Op of_x(std::string_view name, std::vector<AttributeSpec> attributes,
        const std::function<Tensor(const Tensor&, Set)>& function, const SampleInput& x,
        const std::vector<std::vector<std::string>>& settings) {
  Op op{name,
        {{"x"}},
        std::move(attributes),
        [function](In in, Set s) { return result(function(in("x"), s)); },
        {}};
  for (const auto& words : settings) op.samples.push_back({{x}, words});
  return op;
}

Op unary(std::string_view name, Tensor (*function)(const Tensor&), Fill fill = Fill::normal) {
  return of_x(name, {}, [function](const Tensor& x, Set) { return function(x); },
              {"x", {3, 7}, fill}, {{}});
}

Op binary(std::string_view name, Tensor (*function)(const Tensor&, const Tensor&),
          Fill other = Fill::normal) {
  const auto sample = [=](const Shape& a, const Shape& b) {
    return Sample{{{"x", a}, {"other", b, other}}};
  };
  return {name,
          {{"x"}, {"other"}},
          {},
          [function](In in, Set) { return result(function(in("x"), in("other"))); },
          {sample({3, 5}, {3, 5}), sample({2, 3, 2}, {3, 1}), sample({}, {4}),
           sample({2, 1, 2, 1}, {2, 1, 3})}};
}

Op reduction(std::string_view name,
             Tensor (*function)(const Tensor&, const Axes&, const ReduceOptions&)) {
  return of_x(name, {{"axes", "[]"}, {"keepdim", "false"}},
              [function](const Tensor& x, Set s) {
                return function(x, s.sizes("axes"), {s.flag("keepdim")});
              },
              {"x", {2, 3, 4}}, {{}, {"axes=1"}, {"axes=0,-1", "keepdim=true"}});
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
          unary("tanh", tanh),
          unary("sigmoid", sigmoid),
          unary("relu", relu),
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
  ops.insert(ops.end(),
             {
                 reduction("sum", sum),
                 reduction("mean", mean),
                 of_x("log_softmax", {{"axis", "-1"}},
                      [](const Tensor& x, Set s) { return log_softmax(x, s.axis()); },
                      {"x", {2, 3, 4}}, {{}, {"axis=1"}}),
                 {"cross_entropy",
                  {{"x"}, {"labels", Role::constant}},
                  {},
                  [](In in, Set) { return result(cross_entropy(in("x"), in("labels"))); },
                  {{{{"x", {5, 3}}, {"labels", {5}, Fill::indices_below_3}}}}},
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

void add_products(std::vector<Op>& ops) {
  const auto product = [](const Shape& a, const Shape& b, std::vector<std::string> settings = {}) {
    return Sample{{{"x", a}, {"other", b}}, std::move(settings)};
  };
  ops.push_back(
      {"matmul",
       {{"x"}, {"other"}},
       {{"transpose_a", "false"}, {"transpose_b", "false"}},
       [](In in, Set s) {
         return result(
             matmul(in("x"), in("other"), {s.flag("transpose_a"), s.flag("transpose_b")}));
       },
       {product({2, 3}, {3, 4}), product({3, 2}, {4, 3}, {"transpose_a=true", "transpose_b=true"}),
        product({2, 1, 2, 3}, {2, 3, 2}), product({3}, {2, 3, 2}), product({2, 3}, {3})}});

  const std::vector<InputSpec> weighted{{"x"}, {"weight"}, {"bias", Role::optional}};
  ops.push_back({"linear",
                 weighted,
                 {},
                 [](In in, Set) { return result(linear(in("x"), in("weight"), in("bias"))); },
                 {{{{"x", {2, 2, 3}}, {"weight", {4, 3}}, {"bias", {4}}}}}});

  ops.push_back(
      {"conv2d",
       weighted,
       {layout_attribute, {"stride", "1"}, {"padding", "0"}, {"dilation", "1"}, {"groups", "1"}},
       [](In in, Set s) {
         return result(conv2d(in("x"), in("weight"), in("bias"),
                              {s.layout(), s.size2d("stride"), s.size2d("padding"),
                               s.size2d("dilation"), s.integer("groups")}));
       },
       {{{{"x", {2, 2, 4, 3}}, {"weight", {3, 2, 3, 2}}, {"bias", {3}}}, {"padding=1,0"}},
        {{{"x", {1, 5, 4, 4}}, {"weight", {2, 2, 2, 2}}, {"bias", {2}}},
         {"layout=nhwc", "stride=2,1", "padding=1", "dilation=1,2", "groups=2"}}}});

  ops.push_back(of_x(
      "max_pool2d", {layout_attribute, {"size"}, {"stride"}, {"padding", "0"}},
      [](const Tensor& x, Set s) {
        return max_pool2d(
            x, s.size2d("size"),
            {s.layout(), s.size2d(s.has("stride") ? "stride" : "size"), s.size2d("padding")});
      },
      {"x", {1, 3, 5, 4}}, {{"size=2"}, {"layout=nhwc", "size=3,2", "stride=1,2", "padding=1"}}));
}

}  // namespace

std::vector<Op> tensor_entries() {
  std::vector<Op> ops;
  add_elementwise(ops);
  add_reductions(ops);
  add_shaping(ops);
  add_products(ops);
  return ops;
}

}  // namespace tare
