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

// The backward passes through the function that its Jacobian takes, which must be that by rows.
int passes_for_jacobian(const TensorFunction& function, const Tensor& x, double tolerance) {
  int passes = 0;
  const auto counted = [&](const Tensor& v) {
    const Tensor y = function(v);
    return record("same", y.value(), {y}, [&](const Backward& b) {
      ++passes;
      return Tensors{b.dy()};
    });
  };
  const Tensor found = jacobian(counted, x);
  Tape tape{{.reusable = true}};
  const Tensor watched = tape.watch(x);
  const Tensor y = function(watched).reshape({-1});
  Tensors rows;
  for (Index i = 0; i < y.size(); ++i)
    rows.push_back(tape.gradient(y, watched, one_hot(scalar(i), y.size(), y.dtype())));
  CHECK(found.dtype() == x.dtype());
  CHECK(relative_distance(found, stack(rows).reshape(found.shape())) <= tolerance);
  return passes;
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

TEST_CASE("a jacobian goes by rows where columns would unroll a kernel or undo recompute") {
  manual_seed(1);
  const GRU gru{1, 64};
  const Linear head{64, 3};
  const auto sequence = [&](const Tensor& x) { return head(gru(x)); };
  CHECK(passes_for_jacobian(sequence, randn({1, 20, 1}), 0) >= 60);
  const auto scaled = [&](const Tensor& q) { return sequence(q[0] * ones({1, 67, 1}) + q[1]); };
  CHECK(passes_for_jacobian(scaled, tensor({1.F, 2.F}), 1e-5) <= 2);
  const Sequential mlp{Linear{32, 256}, LayerNorm{256}, GELU{}, Linear{256, 72}};
  CHECK(passes_for_jacobian(mlp, randn({1, 32}), 0) >= 72);

  const auto simulator = [](Index size) {
    return [size](const Tensor& q) {
      const auto step = [q](const Tensor& s, Index) { return s - 0.01 * q[1] * (s + q[0]); };
      return recompute_steps(step, linspace(0, 1, size, DType::f64), 20)[range(0, 10)];
    };
  };
  CHECK(passes_for_jacobian(simulator(10), decay_point(), 1e-14) == 1);
  CHECK(passes_for_jacobian(simulator(50000), decay_point(), 0) == 10);
}

TEST_CASE("a tall jacobian goes by columns despite bad conditioning and narrow dtypes") {
  manual_seed(1);
  const Tensor t = linspace(0, 1, 200, DType::f64);
  const Tensor q = tensor({1.0, 2.0});
  const Tensor distances = square(t - unsqueeze(t, 1));
  const auto process = [&](const Tensor& x) {
    return solve(exp(-distances * x[0]) + eye(200, DType::f64) * x[1] * 1e-4, t);
  };
  CHECK(passes_for_jacobian(process, q, 1e-8) <= 2);
  const auto narrow = [&](const Tensor& x) { return (x[0] * exp(-x[1] * t)).to(DType::f32); };
  CHECK(passes_for_jacobian(narrow, q, 1e-6) <= 2);
  CHECK(passes_for_jacobian([&](const Tensor& x) { return exp(narrow(x)).to(DType::f64); }, q,
                            1e-6) <= 2);

  const Sequential mlp{Linear{2, 256}, Tanh{}, Linear{256, 256}, Tanh{}, Linear{256, 200}};
  const MixedPrecision mixed;
  CHECK(passes_for_jacobian(mlp, randn({1, 2}), 2e-2) <= 2);

  // This clipping changes the gradient by less than bf16's rounding might.
  const auto clipped = [&](const Tensor& x) {
    const Tensor y = narrow(x).to(DType::bf16);
    return record("clip", y.value(), {y},
                  [](const Backward& b) { return Tensors{clamp(b.dy(), -2, 2)}; });
  };
  CHECK(passes_for_jacobian(clipped, q, 0) >= 200);
}

TEST_CASE("whole derivatives refuse a function that gives no tensor") {
  const auto nothing = [](const Tensor&) { return Tensor{}; };
  const Tensor& x = decay_point();
  CHECK_REFUSED(jacobian(nothing, x), "jacobian:", "the function's result");
  CHECK_REFUSED(hessian(nothing, x), "hessian:", "the function's result");
  CHECK_REFUSED(jvp(nothing, x, x), "jvp:", "the function's result");
  CHECK_REFUSED(hvp({}, x, x), "hvp:", "empty");
}
