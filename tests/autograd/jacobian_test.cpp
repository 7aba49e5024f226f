#include <cmath>

#include "support/testing.hpp"

namespace {

// x[0] exp(x[1] t) at 20 times, passed through an identity with that rule.
TensorFunction decay_through(const Rule& rule) {
  return [rule](const Tensor& x) {
    const Tensor y = slice(x, 0, 0, 1) * exp(slice(x, 0, 1, 2) * counting({20}) / 20);
    return record("same", y.value(), {y}, rule);
  };
}

const Tensor& decay_point() {
  static const Tensor x = tensor({3.0, -2.0});
  return x;
}

Tensor decay_jacobian() {
  const Tensor t = counting({20}) / 20;
  return stack({exp(-2 * t), 3 * t * exp(-2 * t)}, 1);
}

}  // namespace

TEST_CASE("a tall jacobian runs the function once, and each of its rules once") {
  int calls = 0;
  int passes = 0;
  const TensorFunction decay = decay_through([&](const Backward& b) {
    ++passes;
    return Tensors{b.dy()};
  });
  const auto counted = [&](const Tensor& x) {
    ++calls;
    return decay(x).reshape({4, 5});
  };
  const Generator before = default_generator();
  CHECK(distance(jacobian(counted, decay_point()), decay_jacobian().reshape({4, 5, 2})) < 1e-15);
  CHECK(calls == 1);
  CHECK(passes == 1);
  CHECK(default_generator().position() == before.position());

  jacobian([&](const Tensor& x) { return decay(x.to(DType::f64)).to(DType::f32); },
           decay_point().to(DType::f32));
  CHECK(passes == 2);
  CHECK(check_gradients([&](const Tensor& x) { return jacobian(decay, x); }, decay_point(),
                        {.order = 2})
            .verdict == Verdict::pass);
}

TEST_CASE("a tall jacobian is that of the rules, also where they have no derivative") {
  const Rule raw = [](const Backward& b) { return Tensors{b.dy().value()}; };
  const Rule partly_raw = [](const Backward& b) {
    const auto dy = b.dy().value().span<double>();
    return Tensors{(b.dy() + tensor(dy)) / 2};
  };
  const Rule clipped = [](const Backward& b) { return Tensors{clamp(b.dy(), -1, 1)}; };
  for (const Rule& rule : {raw, partly_raw, clipped})
    CHECK(distance(jacobian(decay_through(rule), decay_point()), decay_jacobian()) < 1e-15);

  const Rule wrong = [](const Backward&) { return Tensors{}; };
  CHECK_REFUSED(jacobian(decay_through(wrong), decay_point()), "same:", "0 gradients");
}

TEST_CASE("a tall jacobian passes through fused layers, and is zero for a constant") {
  manual_seed(1);
  Sequential model{Linear{2, 6}, LayerNorm{6}, Tanh{}, Linear{6, 12}};
  model.to(DType::f64);
  const Tensor x = tensor({{0.5, -1.0}});
  Tensors rows;
  for (Index i = 0; i < 12; ++i)
    rows.push_back(jacobian([&](const Tensor& v) { return slice(model(v), 1, i, i + 1); }, x));
  CHECK(distance(jacobian(model, x), concat(rows, 1)) < 1e-14);
  const Parameters first{model.parameters()[0]};
  CHECK(check_gradients(first, [&] { return jacobian(model, x); }).verdict == Verdict::pass);

  CHECK(distance(jacobian([](const Tensor&) { return counting({30}); }, decay_point()),
                 zeros({30, 2})) == 0);
}
