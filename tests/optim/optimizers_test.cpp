#include <cmath>

#include "support/testing.hpp"

namespace {

Gradients gradient_of(const Parameter& weight, double value) {
  Gradients gradients;
  gradients.add({"w", weight}, full(weight.shape(), value, weight.dtype()));
  return gradients;
}

}  // namespace

TEST_CASE("SGD follows its velocity", "[simd]") {
  const bool nesterov = GENERATE(false, true);
  const Parameter w{ones({19}, DType::f64)};
  SGD optimizer{{{"w", w}}, {.learning_rate = 0.25, .momentum = 0.5, .nesterov = nesterov}};
  optimizer.step(gradient_of(w, 2));
  optimizer.step(gradient_of(w, 4));
  // The velocities are 2 and 5.
  CHECK(values(w) == Values(19, nesterov ? 1 - 0.25 * (3 + 6.5) : 1 - 0.25 * (2 + 5)));
}

TEST_CASE("SGD's weight decay is added to the gradient", "[simd]") {
  const Parameter w{full({3}, 2)};
  SGD{{{"w", w}}, {.learning_rate = 0.5, .weight_decay = 0.25}}.step(gradient_of(w, 1));
  CHECK(values(w) == Values(3, 1.25));
}

TEST_CASE("AdamW corrects its moments and decays the weight apart from them", "[simd]") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Parameter w{ones({40001}, dtype)};
  AdamW optimizer{
      {{"w", w}},
      {.learning_rate = 0.1, .beta1 = 0.5, .beta2 = 0.75, .eps = 0.01, .weight_decay = 0.2}};
  optimizer.step(gradient_of(w, 2));
  const double first = 0.98 - 0.1 * 2 / 2.01;
  optimizer.step(gradient_of(w, -4));
  const double second = 0.98 * first - 0.1 * (-1.5 / 0.75) / (std::sqrt(4.75 / 0.4375) + 0.01);
  CHECK(distance(w, full(w.shape(), second, DType::f64)) < (dtype == DType::f32 ? 1e-6 : 1e-15));
}

TEST_CASE("a weight is updated in place, unless somebody holds its value") {
  const Parameter w{ones({4})};
  SGD optimizer{{{"w", w}}, {.learning_rate = 1}};
  const void* const buffer = w.value().data();
  optimizer.step(gradient_of(w, 1));
  CHECK(w.value().data() == buffer);
  const Tensor held = w;
  optimizer.step(gradient_of(w, 1));
  CHECK(values(held) == Values(4, 0));
  CHECK(values(w) == Values(4, -1));
}

TEST_CASE("a step with a gradient that is not finite changes nothing, and names it", "[simd]") {
  const Parameter good{ones({2})};
  const Parameter bad{ones({2})};
  AdamW optimizer{{{"good", good}, {"head.bad", bad}}};
  for (const double value : {NAN, INFINITY})
    CHECK_REFUSED(optimizer.step(gradient_of(good, 1) + gradient_of(bad, value)),
                  "AdamW:", "head.bad");
  CHECK(good.version() == 0);
  CHECK_REFUSED(optimizer.step(gradient_of(good.clone(), 1)), "none of the 1 gradients");
}

TEST_CASE("settings out of range are refused") {
  CHECK_REFUSED(SGD({}, {.learning_rate = -1}), "SGD:", "-1");
  CHECK_REFUSED(SGD({}, {.nesterov = true}), "momentum");
  CHECK_REFUSED(AdamW({}, {.beta2 = 1}), "beta2");
  CHECK_REFUSED(one_cycle(1, 0), "steps 0");
}

TEST_CASE("the one-cycle schedule rises and falls on cosines") {
  const Schedule schedule = one_cycle(1, 10);  // the peak is at step 2, and the end at 9
  CHECK(schedule(0) == Approx(0.04));
  CHECK(schedule(1) == Approx(0.52));
  CHECK(schedule(2) == Approx(1));
  CHECK(schedule(5) == Approx(0.61126).epsilon(1e-4));
  CHECK(schedule(9) == Approx(4e-6));
  CHECK(schedule(50) == schedule(9));
  for (const Index steps : {1, 2, 3}) CHECK(one_cycle(1, steps)(0) > 0);
}
