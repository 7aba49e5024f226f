#include <tare/logic.hpp>

#include "autograd/casting.hpp"
#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

using raw::Comparison;

Tensor compare(std::string_view op, Comparison comparison, const Tensor& a, const Tensor& b,
               bool swap = false) {
  const auto value = [&](const Tensor& x) {
    return should_promote(a, b) ? x.value().to(wider_of(a, b)) : x.value();
  };
  return record_constant(op,
                         swap ? raw::compare(op, comparison, value(b), value(a))
                              : raw::compare(op, comparison, value(a), value(b)),
                         {a, b});
}

template <class Compare>
Tensor with_number(const Tensor& x, double number, const Compare& holds) {
  const Tensor a = is_floating(x.dtype()) ? x : x.to(DType::f64);
  return holds(a, full({}, number, a.dtype()));
}

const Tensor& mask(std::string_view op, const Tensor& x) {
  if (!x.defined() || x.dtype() != DType::boolean)
    fail("{}: needs boolean tensors, but got {}", op, describe(x.value()));
  return x;
}

}  // namespace

Tensor operator==(const Tensor& a, const Tensor& b) {
  return compare("equal", Comparison::equal, a, b);
}
Tensor operator!=(const Tensor& a, const Tensor& b) {
  return compare("not_equal", Comparison::not_equal, a, b);
}
Tensor operator<(const Tensor& a, const Tensor& b) {
  return compare("less", Comparison::less, a, b);
}
Tensor operator<=(const Tensor& a, const Tensor& b) {
  return compare("less_equal", Comparison::less_equal, a, b);
}
Tensor operator>(const Tensor& a, const Tensor& b) {
  return compare("greater", Comparison::less, a, b, true);
}
Tensor operator>=(const Tensor& a, const Tensor& b) {
  return compare("greater_equal", Comparison::less_equal, a, b, true);
}

Tensor operator==(const Tensor& a, double b) { return with_number(a, b, std::equal_to{}); }
Tensor operator!=(const Tensor& a, double b) { return with_number(a, b, std::not_equal_to{}); }
Tensor operator<(const Tensor& a, double b) { return with_number(a, b, std::less{}); }
Tensor operator<=(const Tensor& a, double b) { return with_number(a, b, std::less_equal{}); }
Tensor operator>(const Tensor& a, double b) { return with_number(a, b, std::greater{}); }
Tensor operator>=(const Tensor& a, double b) { return with_number(a, b, std::greater_equal{}); }

Tensor operator&(const Tensor& a, const Tensor& b) {
  return where(mask("and", a), mask("and", b), 0);
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  return where(mask("or", a), 1, mask("or", b));
}
Tensor operator!(const Tensor& x) { return mask("not", x) == scalar(false); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  if (should_promote(a, b)) return where(condition, a.to(wider_of(a, b)), b.to(wider_of(a, b)));
  const auto rule = [condition](const Backward& back) {
    return wanted(
        back, [] { return Tensor{}; },
        [&] { return sum_to(where(condition, back.dy(), 0), back.input_shape(1)); },
        [&] { return sum_to(where(condition, 0, back.dy()), back.input_shape(2)); });
  };
  return record("where", raw::where(condition.value(), a.value(), b.value()), {condition, a, b},
                rule, {.saves = Saves::nothing});
}

Tensor where(const Tensor& condition, const Tensor& a, double b) {
  return where(condition, a, number_beside("where", a, b));
}
Tensor where(const Tensor& condition, double a, const Tensor& b) {
  return where(condition, number_beside("where", b, a), b);
}
Tensor where(const Tensor& condition, double a, double b) {
  return where(condition, full({}, a), full({}, b));
}

}  // namespace tare
