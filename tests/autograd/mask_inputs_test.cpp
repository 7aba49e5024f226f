// Booleans as the numbers 0 and 1, outside the element-wise ops.
#include <cmath>

#include "support/testing.hpp"

TEST_CASE("a mask's mean, variance and logsumexp are f32") {
  const Tensor mask = tensor({{-1.0, 2.0}, {3.0, 4.0}}) > 0;
  CHECK(mean(mask).dtype() == DType::f32);
  CHECK(mean(mask).item() == 0.75);
  CHECK(values(mean(mask, 1)) == Values{0.5, 1});
  CHECK(variance(mask).item() == 0.25);
  CHECK(logsumexp(mask).item() == Approx(std::log(1 + 3 * std::exp(1))));
}

TEST_CASE("a mask takes the dtype beside it in products, losses and concat") {
  const Tensor x = tensor({-1.0, 2.0});
  const Tensor mask = x > 0;
  CHECK(matmul(mask, x).item() == 2);
  CHECK(matmul(x, mask).dtype() == DType::f64);
  CHECK(matmul(mask, mask).dtype() == DType::f32);
  CHECK(linear(mask, x.reshape({1, 2})).item() == 2);
  CHECK(mse_loss(x, mask).item() == 1);
  CHECK(binary_cross_entropy_with_logits(0 * x, mask).item() == Approx(std::log(2)));
  CHECK(values(concat({mask, x})) == Values{0, 1, -1, 2});
  CHECK_REFUSED(concat({mask, ones({1}), x}), "concat:", "differ");
}
