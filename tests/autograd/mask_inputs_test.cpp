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

TEST_CASE("a mask takes the dtype beside it in einsum and where values are placed") {
  const Tensor x = tensor({-1.0, 2.0});
  const Tensor mask = x > 0;
  const Tensor swapped = tensor({1, 0});
  CHECK(einsum("i,i", mask, x).item() == 2);
  CHECK(einsum("i,i,i", mask, mask, x).dtype() == DType::f64);
  CHECK(einsum("i,i", mask, mask).dtype() == DType::f32);
  CHECK(values(index_put(x, swapped, mask)) == Values{1, 0});
  CHECK(values(index_put(mask, 0, scalar(0.5))) == Values{0.5, 1});
  CHECK(values(scatter_add(x, 0, swapped, mask)) == Values{0, 2});
  CHECK(values(index_add(x, 0, swapped, mask)) == Values{0, 2});
  CHECK(values(index_add(mask, 0, swapped, x)) == Values{2, 0});
  CHECK(values(index_copy(x, 0, swapped, mask)) == Values{1, 0});
}

TEST_CASE("dividing by a mask's count says how to convert it") {
  const Tensor x = tensor({-1.0, 2.0});
  CHECK_REFUSED(sum(x * (x > 0)) / sum(x > 0), "div:", "i64", "to(DType::f64)");
}
