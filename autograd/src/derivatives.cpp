#include <tare/derivatives.hpp>
#include <tare/shaping.hpp>
#include <tare/tape.hpp>

#include "lib/fail.hpp"

namespace tare {
namespace {

constexpr GradientOptions or_zeros{.allow_unused = true};

TensorFunction gradient_of(std::string_view op, const TensorFunction& function) {
  return [op, &function](const Tensor& x) {
    Tape tape;
    const Tensor watched = tape.watch(x);
    const Tensor y = function(watched);
    if (y.size() != 1)
      fail("{}: the function must give one element, but gave {}", op, describe(y.value()));
    return tape.gradient(y, watched, or_zeros);
  };
}

void require_direction(std::string_view op, const Tensor& x, const Tensor& v) {
  if (!v.defined() || v.shape() != x.shape() || v.dtype() != x.dtype()) {
    fail("{}: v is {}, but x is {}", op, describe(v.value()), describe(x.value()));
  }
}

}  // namespace

Tensor jacobian(const TensorFunction& function, const Tensor& x) {
  Tape tape{{.reusable = true}};
  const Tensor watched = tape.watch(x);
  const Tensor y = function(watched);
  Shape shape = y.shape();
  for (const Index size : x.shape()) shape.push_back(size);

  Tensors rows{zeros({0}, x.dtype())};
  for (Index i = 0; i < y.size(); ++i) {
    Array unit = Array::full(y.shape(), 0, DType::u8);
    unit.writable<std::uint8_t>()[static_cast<std::size_t>(i)] = 1;
    rows.push_back(tape.gradient(y, watched, unit.to(y.dtype()), or_zeros).reshape({x.size()}));
  }
  return concat(rows).reshape(shape);
}

Tensor hessian(const TensorFunction& function, const Tensor& x) {
  return jacobian(gradient_of("hessian", function), x);
}

// The backward pass is linear in dy, so differentiating it with respect to dy transposes it.
Tensor jvp(const TensorFunction& function, const Tensor& x, const Tensor& v) {
  require_direction("jvp", x, v);
  Tape outer;
  Tape inner;
  const Tensor watched = inner.watch(x);
  const Tensor y = function(watched);
  const Tensor dy = outer.watch(zeros(y.shape(), y.dtype()));
  return outer.gradient(inner.gradient(y, watched, dy, or_zeros), dy, v, or_zeros);
}

// The Hessian is symmetric, so one more backward pass does.
Tensor hvp(const TensorFunction& function, const Tensor& x, const Tensor& v) {
  require_direction("hvp", x, v);
  Tape tape;
  const Tensor watched = tape.watch(x);
  return tape.gradient(gradient_of("hvp", function)(watched), watched, v, or_zeros);
}

}  // namespace tare
