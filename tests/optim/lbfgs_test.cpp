#include <cmath>
#include <stdexcept>

#include "support/testing.hpp"

namespace {

// Its minimum is 0, at (1, 1).
struct Rosenbrock {
  explicit Rosenbrock(DType dtype = DType::f64)
      : x{scalar(-1.2).to(dtype)}, y{tensor({1.0}).to(dtype)} {}

  Tensor operator()() const { return square(1 - x) + 100 * square(y - square(x)); }
  Parameters parameters() const { return {{"x", x}, {"y", y}}; }

  Parameter x;
  Parameter y;
};

}  // namespace

TEST_CASE("L-BFGS finds the minimum of Rosenbrock's function, and tells what it did") {
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const Rosenbrock loss{dtype};
  LBFGS optimizer{loss.parameters(), {.max_iter = 100}};
  Index calls = 0;
  const Tape outer;
  const LBFGSResult result = optimizer.step([&] {
    ++calls;
    return loss();
  });
  CHECK(outer.ops().empty());
  CHECK(result.converged());
  CHECK(result.initial_loss == Approx(24.2));
  CHECK(result.loss == loss().item());
  CHECK(result.evaluations == calls);
  CHECK(result.iterations < 50);
  CHECK(loss.x.item() == Approx(1).margin(1e-3));
  CHECK(loss.y.item() == Approx(1).margin(1e-3));
}

TEST_CASE("L-BFGS stops at each of its limits") {
  const auto result = [](const LBFGSOptions& options) {
    const Rosenbrock loss;
    return LBFGS{loss.parameters(), options}.step(loss);
  };
  CHECK(result({.max_iter = 3, .max_eval = 100}).stop == LBFGSStop::max_iter);
  CHECK(result({.max_iter = 3, .max_eval = 100}).iterations == 3);
  CHECK(result({.max_eval = 5}).stop == LBFGSStop::max_eval);
  CHECK(result({.tolerance_grad = 1e3}).evaluations == 1);
  CHECK(result({.tolerance_grad = 10}).stop == LBFGSStop::tolerance_grad);
  CHECK(result({.tolerance_change = 0.1}).stop == LBFGSStop::tolerance_change);
}

TEST_CASE("without a line search, L-BFGS solves a parabola with its first secant") {
  const Parameter x{scalar(5.0)};
  const auto loss = [&] { return 2 * square(x - 1); };
  LBFGS optimizer{{{"x", x}}, {.max_iter = 1, .strong_wolfe = false}};
  CHECK(optimizer.step(loss).loss == 18);
  CHECK(x.item() == 4);
  CHECK(optimizer.step(loss).stop == LBFGSStop::tolerance_grad);
  CHECK(x.item() == 1);
}

TEST_CASE("L-BFGS backs away from a loss or a gradient that is not finite") {
  Parameter x{scalar(0.5)};
  const std::function<Tensor()> barrier = [&] { return 100 * x - log(x); };
  const std::function<Tensor()> finite_loss = [&] {
    return where(x > 0, 5 * x - sqrt(x), -100);  // below 0 its gradient is NaN
  };
  for (const auto& loss : {barrier, finite_loss}) {
    x.assign(scalar(0.5));
    CHECK(LBFGS{{{"x", x}}, {.learning_rate = 50, .max_iter = 200}}.step(loss).converged());
    CHECK(x.item() == Approx(0.01).margin(1e-5));
  }
  x.assign(scalar(0.5));
  CHECK(LBFGS{{{"x", x}}, {.strong_wolfe = false}}.step(barrier).stop == LBFGSStop::not_finite);
  CHECK(x.item() == 0.5);
  x.assign(scalar(-1.0));
  CHECK_REFUSED(LBFGS({{"x", x}}).step(barrier), "LBFGS:", "not finite");
}

TEST_CASE("a throw in the line search leaves the last accepted point") {
  const Rosenbrock loss;
  int calls = 0;
  const auto failing = [&] { return ++calls == 2 ? throw std::logic_error{"no"} : loss(); };
  CHECK_THROWS_AS(LBFGS{loss.parameters()}.step(failing), std::logic_error);
  CHECK(loss.x.item() == -1.2);
}

TEST_CASE("L-BFGS takes a loss with tapes of its own, mixed dtypes, and frozen parameters") {
  const Parameter a{scalar(0.F)};
  Parameter b{scalar(0.0)};
  const Parameter unused{ones({2})};
  // The slope of a x² + b x is to be 6 x + 1.
  const auto loss = [&] {
    Tape tape;
    const Tensor x = tape.watch(tensor({-1.0, 0.0, 1.0}));
    const Tensor slope = tape.gradient(sum(a.tensor().to(DType::f64) * square(x) + b * x), x);
    return sum(square(slope - 6 * x - 1));
  };
  LBFGS optimizer{{{"a", a}, {"b", b}, {"again", b}, {"unused", unused}}};
  b.set_trainable(false);
  optimizer.step(loss);
  CHECK(a.item() == Approx(3));
  CHECK(b.item() == 0);
  b.set_trainable(true);
  optimizer.step(loss);
  CHECK(b.item() == Approx(1));
  CHECK(values(unused) == Values{1, 1});
}

TEST_CASE("L-BFGS goes on from a checkpoint as if it had not stopped") {
  const Folder folder;
  const LBFGSOptions options{.max_iter = 6, .history_size = 4};
  const Rosenbrock first;
  LBFGS running{first.parameters(), options};
  Checkpoint{}.add("optimizer", running).save(folder / "fresh");
  running.step(first);
  Checkpoint{}.add("optimizer", running).save(folder / "later");

  Rosenbrock second;
  second.x.assign(first.x);
  second.y.assign(first.y);
  LBFGS resumed{second.parameters(), options};
  Checkpoint{}.add("optimizer", resumed).load(folder / "later");
  CHECK(resumed.step(second).loss == running.step(first).loss);

  const Rosenbrock third;
  const Rosenbrock start;
  second.x.assign(start.x);
  second.y.assign(start.y);
  Checkpoint{}.add("optimizer", resumed).load(folder / "fresh");
  CHECK(resumed.step(second).loss == LBFGS{third.parameters(), options}.step(third).loss);

  LBFGS wider{{{"x", third.x}, {"y", Parameter{zeros({2})}}}};
  CHECK_REFUSED(Checkpoint{}.add("optimizer", wider).load(folder / "later"), "last_step", "[3]");
  SGD other{third.parameters()};
  CHECK_REFUSED(Checkpoint{}.add("optimizer", other).load(folder / "later"), "LBFGS");
}

TEST_CASE("L-BFGS refuses bad settings and losses") {
  const Rosenbrock loss;
  const Parameters parameters = loss.parameters();
  CHECK_REFUSED(LBFGS(parameters, {.learning_rate = -1}), "LBFGS:", "learning rate");
  CHECK_REFUSED(LBFGS(parameters, {.max_iter = 0}), "LBFGS:", "max_iter");
  CHECK_REFUSED(LBFGS(parameters, {.max_eval = 0}), "max_eval");
  CHECK_REFUSED(LBFGS(parameters, {.tolerance_grad = NAN}), "tolerance_grad");
  CHECK_REFUSED(LBFGS(parameters, {.history_size = 0}), "history_size");

  LBFGS optimizer{parameters};
  const Tensor early = loss();
  CHECK_REFUSED(optimizer.step([&] { return 1 * early; }), "LBFGS:", "none of the 2");
  CHECK_REFUSED(optimizer.step([] { return ones({2}); }), "LBFGS:", "one element");
  CHECK_REFUSED(optimizer.step({}), "LBFGS:", "empty");
  const Rosenbrock narrow{DType::bf16};
  CHECK_REFUSED(LBFGS{narrow.parameters()}.step(narrow), "LBFGS:", "'x'", "bf16");
  Tape tape;
  CHECK_REFUSED(static_cast<Optimizer&>(optimizer).step(tape.gradient(loss(), parameters)),
                "LBFGS:", "function");
}

TEST_CASE("L-BFGS has room for its line search in steps of few iterations") {
  const Index max_iter = GENERATE(1, 2, 3);
  const Rosenbrock loss;
  LBFGS optimizer{loss.parameters(), {.max_iter = max_iter}};
  for (int step = 0; step < 60; ++step) optimizer.step(loss);
  CHECK(loss.x.item() == Approx(1).margin(1e-3));
  CHECK(loss.y.item() == Approx(1).margin(1e-3));
}
