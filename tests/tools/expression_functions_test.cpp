#include <numbers>

#include "support/testing.hpp"
#include "tools/expression.hpp"

TEST_CASE("an expression knows the inverse functions by both their names, clamp and polygamma") {
  using std::numbers::pi;
  const auto value = [](const char* text) { return evaluate_expression(text, {}).item(); };
  CHECK(value("asin(1) + arcsin(1)") == Approx(pi));
  CHECK(value("arctan2(1, -1)") == Approx(0.75 * pi));
  CHECK(value("arctanh(tanh(0.25))") == Approx(0.25));
  CHECK(value("clamp(5, -1, 2) + hardswish(4)") == 6);
  CHECK(value("polygamma(1, 1)") == Approx(pi * pi / 6));
  CHECK(holds(error_of([&] { value("polygamma(0.5, 1)"); }), "integer"));
  CHECK(holds(error_of([&] { value("polygamma(1e12, 1)"); }), "0 to 100"));
}
