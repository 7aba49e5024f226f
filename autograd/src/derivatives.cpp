#include <tare/arithmetic.hpp>
#include <tare/derivatives.hpp>
#include <tare/generator.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>
#include <tare/tape.hpp>

#include "lib/fail.hpp"
#include "precision.hpp"
#include "recording.hpp"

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

// A matrix with a row for each element of y: its gradient with respect to x.
Tensor gradient_rows(Tape& tape, const Tensor& y, const Tensor& x) {
  Tensors rows{zeros({0}, x.dtype())};
  for (Index i = 0; i < y.size(); ++i) {
    Array unit = Array::full(y.shape(), 0, DType::u8);
    unit.writable<std::uint8_t>()[static_cast<std::size_t>(i)] = 1;
    rows.push_back(tape.gradient(y, x, unit.to(y.dtype()), or_zeros).reshape({x.size()}));
  }
  return concat(rows).reshape({y.size(), x.size()});
}

// Whether dx = Jᵀ dy, to within rounding. NaN and infinity never are.
bool gives_gradient(const Array& columns, const Array& dy, const Array& dx) {
  const NoRecord pause;
  const Tensor terms = Tensor{columns.to(DType::f64)} * dy.to(DType::f64).reshape({dy.size()});
  const Tensor error = max(abs(sum(terms, 1) - dx.to(DType::f64).reshape({dx.size()})));
  const double tolerance = is_mixed_precision() || size_of(dx.dtype()) == 2 ? 1e-2
                           : dx.dtype() == DType::f32                       ? 1e-5
                                                                            : 1e-12;
  return (error - tolerance * max(sum(abs(terms), 1))).value().item() <= 0;
}

// The backward pass gives Jᵀ dy, so its own Jacobian with respect to dy is Jᵀ. That fails if a rule
// is a raw kernel, or is not linear in dy, and then the result is empty.
Tensor jacobian_by_columns(Tape& tape, Recording& recording, const Tensor& y, const Tensor& x) {
  Tensor columns;
  try {
    Tape outer{{.reusable = true}};
    const Tensor dy = outer.watch(Generator{}.normal(y.shape(), 0, 1, y.dtype()));
    const Tensor dx = tape.gradient(y, x, dy, or_zeros);
    recording.walking = true;  // these passes too are its own, and it need not record them
    columns = gradient_rows(outer, dx, dy);
    if (!gives_gradient(columns.value(), dy.value(), dx.value())) columns = {};
  } catch (const Error&) {
    columns = {};  // an error that is not about a second derivative comes again with the rows
  }
  recording.walking = false;
  return columns.defined() ? transpose(columns) : columns;
}

}  // namespace

Tensor jacobian(const TensorFunction& function, const Tensor& x) {
  Tape tape{{.reusable = true}};
  Recording& recording = *LiveTapes::here().all.back();
  const Tensor watched = tape.watch(x);
  const Tensor y = function(watched);
  Shape shape = y.shape();
  for (const Index size : x.shape()) shape.push_back(size);

  // The columns first cost a recorded backward pass, and then each costs more than a row.
  const bool is_tall = x.size() > 0 && y.size() > 2 * (x.size() + 2) && y.dtype() == x.dtype();
  const Tensor matrix = is_tall ? jacobian_by_columns(tape, recording, y, watched) : Tensor{};
  return (matrix.defined() ? matrix : gradient_rows(tape, y, watched)).reshape(shape);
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
