// Convolutions of many shapes against f64, so that a back end's bad case shows.
#include "support/testing.hpp"

namespace {

void check_against_f64(Dice& dice, Shape input, const Shape& weight, const Conv2dOptions& options) {
  const ThreadCount threads{dice.between(1, 3)};
  const DType dtype = dice.between(0, 3) == 0 ? DType::bf16 : DType::f32;
  if (options.layout == Layout::nhwc) input = {input[0], input[2], input[3], input[1]};
  CAPTURE(input, weight, options.layout, options.stride.height, options.stride.width,
          options.padding.height, options.padding.width, options.dilation.height,
          options.dilation.width, options.groups, dtype, num_threads());
  const Tensor x = dice.normal(input, dtype);
  const Tensor w = dice.normal(weight, dtype);
  Tensor dy;
  const auto passes = [&](DType as) {
    Tape tape;
    const Tensors inputs{tape.watch(x.to(as)), tape.watch(w.to(as))};
    const Tensor y = conv2d(inputs[0], inputs[1], {}, options);
    if (!dy.defined()) dy = dice.normal(y.shape(), dtype);
    Tensors all = tape.gradient(y, inputs, dy.to(as));
    all.push_back(y);
    return all;
  };
  const Tensors got = passes(dtype);
  const Tensors exact = passes(DType::f64);
  for (std::size_t pass = 0; pass < got.size(); ++pass) {
    CAPTURE(pass);
    CHECK(relative_distance(got[pass], exact[pass]) < (dtype == DType::f32 ? 2e-5 : 8e-3));
  }
}

void sweep_convolutions(std::uint64_t seed, int count) {
  Dice dice{seed};
  for (int i = 0; i < count; ++i) {
    const auto channels = [&] {
      return dice.pick<Index>({1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 32});
    };
    const auto sizes = [&](Index low, Index high) {
      const Index height = dice.between(low, high);
      return Size2d{height, dice.flip() ? height : dice.between(low, high)};
    };
    const Size2d kernel = dice.between(0, 2) == 0 ? Size2d{1} : sizes(1, 5);
    const Conv2dOptions options{.layout = dice.pick({Layout::nchw, Layout::nhwc}),
                                .stride = sizes(1, 3),
                                .padding = dice.flip() ? Size2d{0} : sizes(0, 3),
                                .dilation = dice.between(0, 3) > 0 ? Size2d{1} : sizes(1, 3),
                                .groups = dice.pick<Index>({1, 1, 1, 2, 3, 16})};
    const Index inputs = options.groups == 16 ? 1 : channels();
    const Index outputs = options.groups == 16 ? dice.between(1, 2) : channels();
    const Size2d rest = sizes(1, 24);
    check_against_f64(dice,
                      {dice.between(1, 5), options.groups * inputs,
                       (kernel.height - 1) * options.dilation.height + rest.height,
                       (kernel.width - 1) * options.dilation.width + rest.width},
                      {options.groups * outputs, inputs, kernel.height, kernel.width}, options);
  }
}

}  // namespace

TEST_CASE("convolutions of random shapes agree with f64 in all three passes", "[onednn]") {
  sweep_convolutions(1, 300);
}

TEST_CASE("a strided 1 x 1 convolution of few channels agrees with f64", "[onednn]") {
  Dice dice{2};
  for (Index channels = 1; channels <= 17; ++channels) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc})
      check_against_f64(dice, {6, channels, 48, 48}, {12, channels, 1, 1}, {layout, 2});
  }
}

TEST_CASE("a 16-bit convolution adds its bias before it rounds", "[onednn]") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const Layout layout = GENERATE(Layout::nchw, Layout::nhwc);
  // Each product is 64 * 128 + 1, which 16 bits cannot hold.
  const Tensor weight = concat({full({65, 64}, 128), ones({65, 1})}, 1).to(dtype);
  const Tensor x = ones({2, 65, 65, 65}, dtype);
  const Tensor bias = full({65}, -8192, dtype);
  const Tensor one = ones(x.shape());
  CHECK(distance(conv2d(x, weight.reshape({65, 65, 1, 1}), bias, {layout}), one) == 0);
  CHECK(
      distance(conv_transpose2d(x, transpose(weight, 0, 1).reshape({65, 65, 1, 1}), bias, {layout}),
               one) == 0);
}
