// The catalogue's entries for convolution, pooling and resampling.
#include <tare/linear_ops.hpp>
#include <tare/pooling.hpp>
#include <tare/resampling.hpp>

#include "entries.hpp"

namespace tare {
namespace {

void add_convolutions(std::vector<Op>& ops) {
  const std::vector<InputSpec> weighted{{"x"}, {"weight"}, {"bias", Role::optional}};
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

  const auto sample = [](const Shape& x, const Shape& weight, Index outputs,
                         std::vector<std::string> settings) {
    return Sample{{{"x", x}, {"weight", weight}, {"bias", {outputs}}}, std::move(settings)};
  };
  std::vector<AttributeSpec> window = ops.back().attributes;
  ops.push_back(
      {"conv1d",
       weighted,
       window,
       [](In in, Set s) {
         return result(conv1d(in("x"), in("weight"), in("bias"),
                              {s.layout(), s.integer("stride"), s.integer("padding"),
                               s.integer("dilation"), s.integer("groups")}));
       },
       {sample({2, 2, 5}, {3, 2, 2}, 3, {"dilation=2"}),
        sample({1, 6, 4}, {2, 2, 3}, 2, {"layout=nhwc", "stride=2", "padding=1", "groups=2"})}});

  window.push_back({"output_padding", "0"});
  ops.push_back({"conv_transpose1d",
                 weighted,
                 window,
                 [](In in, Set s) {
                   return result(conv_transpose1d(
                       in("x"), in("weight"), in("bias"),
                       {s.layout(), s.integer("stride"), s.integer("padding"),
                        s.integer("output_padding"), s.integer("dilation"), s.integer("groups")}));
                 },
                 {sample({2, 2, 3}, {2, 3, 2}, 3, {"dilation=2"}),
                  sample({1, 3, 4}, {4, 1, 3}, 2,
                         {"layout=nhwc", "stride=2", "output_padding=1", "groups=2"})}});
  ops.push_back(
      {"conv_transpose2d",
       weighted,
       window,
       [](In in, Set s) {
         return result(conv_transpose2d(
             in("x"), in("weight"), in("bias"),
             {s.layout(), s.size2d("stride"), s.size2d("padding"), s.size2d("output_padding"),
              s.size2d("dilation"), s.integer("groups")}));
       },
       {sample({1, 2, 2, 3}, {2, 2, 3, 3}, 2, {"stride=2", "padding=1", "output_padding=1,0"}),
        sample({1, 2, 2, 4}, {4, 1, 2, 2}, 2, {"layout=nhwc", "dilation=2,1", "groups=2"})}});
}

void add_pooling(std::vector<Op>& ops) {
  const std::vector<AttributeSpec> window{layout_attribute, {"size"}, {"stride"}, {"padding", "0"}};
  const auto stride = [](Set s) { return s.has("stride") ? "stride" : "size"; };
  const auto images = [&](std::string_view name, decltype(&max_pool2d) pool) {
    return of_x(
        name, window,
        [=](const Tensor& x, Set s) {
          return pool(x, s.size2d("size"), {s.layout(), s.size2d(stride(s)), s.size2d("padding")});
        },
        {"x", {1, 3, 5, 4}}, {{"size=2"}, {"layout=nhwc", "size=3,2", "stride=1,2", "padding=1"}});
  };
  const auto sequences = [&](std::string_view name, decltype(&max_pool1d) pool) {
    return of_x(name, window,
                [=](const Tensor& x, Set s) {
                  return pool(x, s.integer("size"),
                              {s.layout(), s.integer(stride(s)), s.integer("padding")});
                },
                {"x", {1, 4, 5}}, {{"size=2"}, {"layout=nhwc", "size=3", "stride=1", "padding=1"}});
  };
  const auto global = [](std::string_view name, decltype(&global_max_pool) pool) {
    return of_x(name, {layout_attribute},
                [=](const Tensor& x, Set s) { return pool(x, {s.layout()}); }, {"x", {2, 2, 3, 2}},
                {{}, {"layout=nhwc"}});
  };
  ops.insert(ops.end(),
             {images("max_pool2d", max_pool2d), images("avg_pool2d", avg_pool2d),
              sequences("max_pool1d", max_pool1d), sequences("avg_pool1d", avg_pool1d),
              global("global_max_pool", global_max_pool).reducing(over_positions(Terms::greatest)),
              global("global_avg_pool", global_avg_pool).reducing(over_positions(Terms::values))});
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

void add_resampling(std::vector<Op>& ops) {
  ops.insert(
      ops.end(),
      {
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

std::vector<Op> window_entries() {
  std::vector<Op> ops;
  add_convolutions(ops);
  add_pooling(ops);
  add_resampling(ops);
  return ops;
}

}  // namespace tare
