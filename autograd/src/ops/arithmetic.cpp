#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>

#include "autograd/casting.hpp"
#include "autograd/rules.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

using functions::Binary;

Tensor record_binary(std::string_view op, Binary function, const Tensor& a, const Tensor& b,
                     Rule&& rule, Saves saves) {
  if (a.dtype() != b.dtype() && should_widen(a, b))
    return record_binary(op, function, a.to(wider_of(a, b)), b.to(wider_of(a, b)), std::move(rule),
                         saves);
  if (!needs_record(a, b)) return raw::binary(op, function, a.value(), b.value());
  return record(op, raw::binary(op, function, a.value(), b.value()), {a, b}, std::move(rule),
                {.saves = saves});
}

// Beside f16 or bf16 the number is kept in f32, where 1e-8 and 1e5 survive.
template <class Combine>
Tensor with_number(std::string_view op, const Tensor& x, double number, const Combine& combine) {
  if (x.dtype() == DType::i64 && number == std::floor(number))
    return combine(x, full({}, number, DType::i64));
  require_floating(op, x.value());
  const DType dtype = work_dtype(x.dtype());
  if (dtype == x.dtype()) return combine(x, full({}, number, dtype));
  return combine(x.to(dtype), full({}, number, dtype)).to(x.dtype());
}

template <class Combine>
auto swapped(Combine combine) {
  return [combine](const Tensor& a, const Tensor& b) { return combine(b, a); };
}

// The rule of minimum and maximum: dy goes to the input that won, or half to each.
Tensors to_the_chosen(const Backward& b) {
  const Tensor won[] = {is_extreme(b.input(0), b.output()), is_extreme(b.input(1), b.output())};
  const Tensor halved = where(won[0] & won[1], b.dy() / 2, b.dy());
  const auto share = [&](int i) { return sum_to(where(won[i], halved, 0), b.input_shape(i)); };
  return wanted(
      b, [&] { return share(0); }, [&] { return share(1); });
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
    const DType dtype = b.dy().dtype();
    const DType wide = work_dtype(dtype);
    const Tensor quotient = b.dy().to(wide) / b.input(1).to(wide);
    return wanted(
        b, [&] { return sum_to(quotient, b.input_shape(0)).to(dtype); },
        [&] { return -sum_to(quotient * b.output().to(wide), b.input_shape(1)).to(dtype); });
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

Tensor pow(const Tensor& x, const Tensor& exponent) {
  // The two `where`s keep 0 * infinity out of the gradients at a base of 0.
  const auto rule = [](const Backward& b) {
    const auto by_base = [&](const Tensor& dy, const Tensor& base, const Tensor& power) {
      return sum_to(dy * power * pow(where((base == 0) & (power == 0), 1, base), power - 1),
                    b.input_shape(0));
    };
    const auto by_power = [&](const Tensor& dy, const Tensor& base, const Tensor& y) {
      return sum_to(dy * y * log(where(base == 0, 1, base)), b.input_shape(1));
    };
    return wanted(
        b, [&] { return in_work_dtype(by_base, b.dy(), b.input(0), b.input(1)); },
        [&] { return in_work_dtype(by_power, b.dy(), b.input(0), b.output()); });
  };
  return record_binary("pow_tensor", Binary::pow, x, exponent, rule, Saves::both);
}

Tensor minimum(const Tensor& a, const Tensor& b) {
  return record_binary("minimum", Binary::minimum, a, b, to_the_chosen, Saves::both);
}
Tensor maximum(const Tensor& a, const Tensor& b) {
  return record_binary("maximum", Binary::maximum, a, b, to_the_chosen, Saves::both);
}

}  // namespace tare
