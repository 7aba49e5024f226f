#include <tare/arithmetic.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

using raw::Binary;

Tensor record_binary(std::string_view op, Binary function, const Tensor& a, const Tensor& b,
                     Rule rule, Saves saves) {
  return record(op, raw::binary(op, function, a.value(), b.value()), {a, b}, std::move(rule),
                {.saves = saves});
}

// Beside f16 or bf16 the number is kept in f32, where 1e-8 and 1e5 survive.
template <class Combine>
Tensor with_number(std::string_view op, const Tensor& x, double number, const Combine& combine) {
  require_floating(op, x.value());
  const DType dtype = work_dtype(x.dtype());
  return combine(x.to(dtype), full({}, number, dtype)).to(x.dtype());
}

template <class Combine>
auto swapped(Combine combine) {
  return [combine](const Tensor& a, const Tensor& b) { return combine(b, a); };
}

}  // namespace

Tensor operator+(const Tensor& left, const Tensor& right) {
  const auto rule = [](const Backward& b) {
    return wanted(
        b, [&] { return sum_to(b.dy(), b.input_shape(0)); },
        [&] { return sum_to(b.dy(), b.input_shape(1)); });
  };
  return record_binary("add", Binary::add, left, right, rule, Saves::nothing);
}

Tensor operator-(const Tensor& left, const Tensor& right) {
  const auto rule = [](const Backward& b) {
    return wanted(
        b, [&] { return sum_to(b.dy(), b.input_shape(0)); },
        [&] { return -sum_to(b.dy(), b.input_shape(1)); });
  };
  return record_binary("sub", Binary::sub, left, right, rule, Saves::nothing);
}

Tensor operator*(const Tensor& left, const Tensor& right) {
  const auto rule = [](const Backward& b) {
    return wanted(
        b, [&] { return sum_to(b.dy() * b.input(1), b.input_shape(0)); },
        [&] { return sum_to(b.dy() * b.input(0), b.input_shape(1)); });
  };
  return record_binary("mul", Binary::mul, left, right, rule, Saves::inputs);
}

Tensor operator/(const Tensor& left, const Tensor& right) {
  const auto rule = [](const Backward& b) {
    const Tensor quotient = b.dy() / b.input(1);
    return wanted(
        b, [&] { return sum_to(quotient, b.input_shape(0)); },
        [&] { return -sum_to(quotient * b.output(), b.input_shape(1)); });
  };
  return record_binary("div", Binary::div, left, right, rule, Saves::both);
}

Tensor operator+(const Tensor& a, double b) { return with_number("add", a, b, std::plus{}); }
Tensor operator-(const Tensor& a, double b) { return with_number("sub", a, b, std::minus{}); }
Tensor operator*(const Tensor& a, double b) { return with_number("mul", a, b, std::multiplies{}); }
Tensor operator/(const Tensor& a, double b) { return with_number("div", a, b, std::divides{}); }
Tensor operator+(double a, const Tensor& b) { return b + a; }
Tensor operator-(double a, const Tensor& b) {
  return with_number("sub", b, a, swapped(std::minus{}));
}
Tensor operator*(double a, const Tensor& b) { return b * a; }
Tensor operator/(double a, const Tensor& b) {
  return with_number("div", b, a, swapped(std::divides{}));
}

}  // namespace tare
