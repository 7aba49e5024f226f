#include <cmath>
#include <numbers>

#include "graphs.hpp"

TEST_CASE("the exponential units and HardSigmoid read their attributes, and have ONNX's defaults") {
  const Tensor x = tensor({-std::numbers::ln2, 1.0});
  const auto is_near = [&](const char* op, const onnx::Settings& attributes, double left,
                           double right) {
    return distance(result_of(op, x, {}, attributes), tensor({left, right})) < 1e-5;
  };
  CHECK(is_near("Elu", {}, -0.5, 1));
  CHECK(is_near("Elu", {{"alpha", 3.0}}, -1.5, 1));
  CHECK(is_near("Celu", {{"alpha", 0.5}}, -0.375, 1));
  CHECK(is_near("Selu", {}, -0.87905, 1.0507));
  CHECK(is_near("Selu", {{"alpha", 2.0}, {"gamma", 3.0}}, -3, 3));
  CHECK(is_near("HardSigmoid", {}, 0.5 - 0.2 * std::numbers::ln2, 0.7));
  CHECK_REFUSED(result_of("Celu", x, {}, {{"alpha", 0.0}}), "alpha");
}

TEST_CASE("Clip, Min and Abs keep every digit of an integer") {
  using Whole = std::vector<Index>;
  constexpr Index big = (Index{1} << 60) + 1;
  const Tensor x = tensor(Whole{-big - 1, big + 1});
  CHECK(result_of("Clip", x, {scalar(-big), scalar(big)}).to_vector<Index>() == Whole{-big, big});
  CHECK(result_of("Clip", x, {{}, scalar(big)}).to_vector<Index>() == Whole{-big - 1, big});
  CHECK(result_of("Min", x, {scalar(big)}).to_vector<Index>() == Whole{-big - 1, big});
  CHECK(result_of("Abs", x).to_vector<Index>() == Whole{big + 1, big + 1});
}

TEST_CASE("atan2 and celu come back from a file in f64, with their gradients on the axes too") {
  const Folder folder;
  const auto function = [](const Tensor& x) { return atan2(x, 1 - square(x)) + celu(x, 0.3); };
  const Tensor points = tensor({-3.0, -1.0, -0.5, 0.0, 1.0, 2.0});
  onnx::save(
      ReLU{}, [&](const Tensors& x) { return Tensors{function(x[0])}; }, {points},
      folder / "m.onnx");
  const onnx::Model model = onnx::load(folder / "m.onnx");
  CHECK(distance(model(points), function(points)) < 1e-14);
  CHECK(distance(jacobian([&](const Tensor& x) { return model(x); }, points),
                 jacobian(function, points)) < 1e-14);
}

TEST_CASE("lgamma is refused by name, since ONNX has no such operator") {
  const Folder folder;
  CHECK_REFUSED(onnx::save(FunctionLayer<lgamma>{}, ones({2}), folder / "m.onnx"), "no ONNX form",
                "lgamma");
}
