#include <cmath>

#include "support/testing.hpp"

namespace {

enum class Mistake { none, no_mean_term, no_projection_term, wrong_sign, not_a_number };

// Layer norm with a backward rule written out, which treats its statistics as constants.
Tensor my_layer_norm(const Tensor& x, Mistake mistake) {
  NormStatistics statistics;
  const Tensor xhat = layer_norm(x.value(), {}, {}, {.statistics = &statistics});
  const Tensor rstd = statistics.rstd.reshape({-1, 1});
  return record("my_layer_norm", xhat.value(), {x}, [=](const Backward& b) {
    const Tensor mean_term =
        mean(b.dy(), -1, {.keepdim = true}) * (mistake == Mistake::no_mean_term ? 0 : 1);
    const Tensor projection = xhat * mean(b.dy() * xhat, -1, {.keepdim = true});
    const double weight = mistake == Mistake::no_projection_term ? 0
                          : mistake == Mistake::wrong_sign       ? -1
                                                                 : 1;
    return Tensors{rstd * (b.dy() - mean_term - weight * projection) *
                   (mistake == Mistake::not_a_number ? NAN : 1)};
  });
}

GradientCheck check_with(Mistake mistake, int order = 1) {
  return check_gradients([=](const Tensor& x) { return my_layer_norm(x, mistake); },
                         Dice{1}.normal({3, 6}), {.order = order});
}

}  // namespace

TEST_CASE("the checker fails each mistake planted in a norm's backward") {
  CHECK(check_with(Mistake::none).verdict == Verdict::pass);
  for (const Mistake mistake : {Mistake::no_mean_term, Mistake::no_projection_term,
                                Mistake::wrong_sign, Mistake::not_a_number}) {
    const GradientCheck check = check_with(mistake);
    CAPTURE(mistake, check);
    CHECK(check.verdict == Verdict::fail);
    CHECK(check.explanation.starts_with("for x["));
  }
}

TEST_CASE("a rule that treats saved statistics as constants fails at second order") {
  const GradientCheck check = check_with(Mistake::none, 3);
  CHECK(check.verdict == Verdict::fail);
  CHECK(check.order == 2);
}

TEST_CASE("a mistake that only the third derivative shows is found there") {
  // A chain of ops, each the derivative of the one before; the third has the wrong factor.
  std::function<Tensor(const Tensor&, int)> my_exp = [&](const Tensor& x, int depth) {
    return record("my_exp", exp(x.value()).value(), {x}, [&, depth](const Backward& b) {
      return Tensors{b.dy() * my_exp(b.input(0), depth + 1) * (depth == 3 ? 1.001 : 1)};
    });
  };
  const auto function = [&](const Tensor& x) { return my_exp(x, 1); };
  CHECK(check_gradients(function, tensor({0.3, -1.0}), {.order = 2}).verdict == Verdict::pass);
  CHECK(check_gradients(function, tensor({0.3, -1.0}), {.order = 3}).verdict == Verdict::fail);
}

TEST_CASE("the step follows the input, so right and wrong are told apart at any size") {
  const double size = GENERATE(1e-6, 1.0, 1e6);
  const double factor = GENERATE(1.0, 1.0001);
  const auto my_log = [=](const Tensor& x) {
    return record("my_log", log(x.value()).value(), {x},
                  [=](const Backward& b) { return Tensors{factor * b.dy() / b.input(0)}; });
  };
  CHECK(check_gradients(my_log, tensor({1.0, 2.0, 1e-4}) * size).verdict ==
        (factor == 1 ? Verdict::pass : Verdict::fail));
}

TEST_CASE("right and wrong are told apart where the function's scale is not the input's") {
  using Function = std::function<Tensor(const Tensor&)>;
  const Function bump = [](const Tensor& x) { return exp(-square(x)); };
  const Function exponential = [](const Tensor& x) { return exp(x); };
  const std::vector<std::pair<Function, Tensor>> cases{
      {exponential, tensor({1e-14, 2e-14})},
      {exponential, tensor({1e-10, 2e-10})},
      {exponential, tensor({1e-300, 0.0})},
      {bump, tensor({1e5, 0.3})},
      {[](const Tensor& x) { return x + 1e12; }, tensor({1.0, 0.3})},
      {[](const Tensor& x) { return sigmoid(x) * sigmoid(-x); }, tensor({1e6, 0.3})},
      {[](const Tensor& x) { return layer_norm(x); }, tensor({1e6, 1e6 + 1, 1e6 - 2})},
      {[](const Tensor& x) { return cross_entropy(x, tensor({1})); }, tensor({{-1e9, 0.3, 1.0}})}};
  for (const auto& entry : cases) {
    for (const double factor : {1.0, 1.01, -1.0, 0.0}) {
      const auto scaled = [&](const Tensor& x) {
        return entry.first(record("scaled", x.value(), {x},
                                  [=](const Backward& b) { return Tensors{b.dy() * factor}; }));
      };
      const GradientCheck check = check_gradients(scaled, entry.second);
      CAPTURE(entry.second, factor, check);
      CHECK(check.verdict == (factor == 1 ? Verdict::pass : Verdict::fail));
    }
  }
  CHECK(check_gradients(relu, tensor({-1.0, -2.0})).verdict == Verdict::pass);
  CHECK(check_gradients([](const Tensor& x) { return x * INFINITY; }, scalar(1.0)).verdict ==
        Verdict::inconclusive);
}

TEST_CASE("a kink or a function that is not deterministic is inconclusive") {
  const GradientCheck kink = check_gradients(relu, tensor({1.0, 0.0}));
  CHECK(kink.verdict == Verdict::inconclusive);
  CHECK(kink.explanation.find("kink") != std::string::npos);
  CHECK(check_gradients(relu, tensor({1.0, 1e-5})).verdict == Verdict::pass);

  double drift = 0;
  const GradientCheck noisy =
      check_gradients([&](const Tensor& x) { return x + ++drift; }, scalar(1.0));
  CHECK(noisy.verdict == Verdict::inconclusive);
  CHECK(noisy.explanation.find("deterministic") != std::string::npos);
}

TEST_CASE("a NaN result fails, and bad arguments are refused") {
  CHECK(check_gradients([](const Tensor& x) { return log(x); }, scalar(-1.0)).verdict ==
        Verdict::fail);
  CHECK_REFUSED(check_gradients(relu, scalar(1.0), {.order = 4}), "order 4");
  CHECK_REFUSED(check_gradients(relu, scalar(1)), "i64");
}

TEST_CASE("an f32 model is checked in f64, and left as it was") {
  manual_seed(1);
  const Sequential model{Linear{3, 4}, BatchNorm{4}, Linear{4, 2}};
  const Tensor x = randn({5, 3});
  const std::uint64_t position = default_generator().position();
  const auto function = [&](const Tensor& v) { return model(v) * tare::rand({2}, DType::f64); };
  CHECK(check_gradients(function, x, {.order = 2}).verdict == Verdict::pass);

  const auto& norm = model.at<BatchNorm>(1);
  CHECK(values(norm.running_mean()) == Values(4, 0));
  CHECK(values(norm.running_var()) == Values(4, 1));
  CHECK(model.buffers().back().parameter.item() == 0);
  CHECK(model(x).dtype() == DType::f32);
  CHECK(default_generator().position() == position);
}
