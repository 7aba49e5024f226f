// The ops of one tensor. Each is a functor of lib/functions.hpp.
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

template <class F>
Tensor record_elementwise(const F& f, const Tensor& x, Attributes&& attributes = {});

// dx = dy * slope(at) in one pass. It is an op too, linear in dy, which gives higher derivatives.
template <class F>
Tensor record_gradient(const F& f, const Tensor& dy, const Tensor& at) {
  if (!needs_record(dy, at)) return raw::unary_gradient(f, dy.value(), at.value());
  const auto rule = [f](const Backward& b) {
    const auto by_saved = [&] {
      if constexpr (functions::HasCurvature<F>) {
        const bool holds_output = functions::gradient_reads_output<F>(size_of(b.dy().dtype()));
        const auto product = [&](const Tensor& outer, const Tensor& inner, const Tensor& saved) {
          if (holds_output || !functions::ReadsOutput<F>) return outer * inner * f.curvature(saved);
          const Tensor y = record_elementwise(f, saved);
          return record_gradient(f, outer * inner * f.curvature(y), y);
        };
        return in_work_dtype(product, b.dy(), b.input(0), b.input(1));
      }
      return Tensor{};
    };
    return wanted(
        b, [&] { return record_gradient(f, b.dy(), b.input(1)); }, by_saved);
  };
  static const auto* const name = new std::string{std::string{F::name} + "_backward"};
  return record(*name, raw::unary_gradient(f, dy.value(), at.value()), {dy, at}, rule,
                {.saves = Saves::inputs});
}

template <class F>
Tensor record_elementwise(const F& f, const Tensor& x, Attributes&& attributes) {
  if (!needs_record(x)) return raw::unary(f, x.value());
  if constexpr (functions::HasGradient<F>) {
    const auto rule = [f](const Backward& b) {
      const bool reads_output = functions::gradient_reads_output<F>(size_of(b.dy().dtype()));
      return wanted(
          b, [&] { return record_gradient(f, b.dy(), reads_output ? b.output() : b.input(0)); });
    };
    const bool reads_output = functions::gradient_reads_output<F>(size_of(x.dtype()));
    return record(F::name, raw::unary(f, x.value()), {x}, rule,
                  {.attributes = std::move(attributes),
                   .saves = reads_output ? Saves::output : Saves::inputs});
  } else {
    return record_constant(F::name, raw::unary(f, x.value()), {x});
  }
}

}  // namespace

Tensor abs(const Tensor& x) { return record_elementwise(functions::Abs{}, x); }
Tensor square(const Tensor& x) { return record_elementwise(functions::Square{}, x); }
Tensor sqrt(const Tensor& x) { return record_elementwise(functions::Sqrt{}, x); }
Tensor exp(const Tensor& x) { return record_elementwise(functions::Exp{}, x); }
Tensor expm1(const Tensor& x) { return record_elementwise(functions::Expm1{}, x); }
Tensor log(const Tensor& x) { return record_elementwise(functions::Log{}, x); }
Tensor log1p(const Tensor& x) { return record_elementwise(functions::Log1p{}, x); }
Tensor sin(const Tensor& x) { return record_elementwise(functions::Sin{}, x); }
Tensor cos(const Tensor& x) { return record_elementwise(functions::Cos{}, x); }
Tensor erf(const Tensor& x) { return record_elementwise(functions::Erf{}, x); }
Tensor tanh(const Tensor& x) { return record_elementwise(functions::Tanh{}, x); }
Tensor sigmoid(const Tensor& x) { return record_elementwise(functions::Sigmoid{}, x); }
Tensor softplus(const Tensor& x) { return record_elementwise(functions::Softplus{}, x); }
Tensor silu(const Tensor& x) { return record_elementwise(functions::Silu{}, x); }
Tensor gelu(const Tensor& x) { return record_elementwise(functions::Gelu{}, x); }
Tensor gelu_tanh(const Tensor& x) { return record_elementwise(functions::GeluTanh{}, x); }
Tensor relu(const Tensor& x) { return record_elementwise(functions::Relu{}, x); }
Tensor sign(const Tensor& x) { return record_elementwise(functions::Sign{}, x); }
Tensor round(const Tensor& x) { return record_elementwise(functions::Round{}, x); }
Tensor floor(const Tensor& x) { return record_elementwise(functions::Floor{}, x); }
Tensor ceil(const Tensor& x) { return record_elementwise(functions::Ceil{}, x); }

Tensor pow(const Tensor& x, double exponent) {
  return record_elementwise(functions::Pow{exponent}, x, {{"exponent", exponent}});
}

Tensor leaky_relu(const Tensor& x, double slope) {
  return record_elementwise(functions::LeakyRelu{slope}, x, {{"slope", slope}});
}

Tensor clamp(const Tensor& x, double low, double high) {
  if (!(low <= high)) fail("clamp: low {} is not at most high {}", low, high);
  if (x.dtype() == DType::i64) {
    constexpr double end = 0x1p63;  // of i64's range, past which a bound holds nothing back
    const Tensor raised = low <= -end ? x : where(x < low, std::ceil(low), x);
    return high >= end ? raised : where(raised > high, std::floor(high), raised);
  }
  return record_elementwise(functions::Clamp{low, high}, x, {{"low", low}, {"high", high}});
}

// Its rule needs no saved value.
Tensor operator-(const Tensor& x) {
  if (x.dtype() == DType::i64) return 0 - x;
  const auto rule = [](const Backward& b) { return Tensors{-b.dy()}; };
  return record("neg", raw::unary(functions::Neg{}, x.value()), {x}, rule,
                {.saves = Saves::nothing});
}

Tensor rsqrt(const Tensor& x) {
  require_floating("rsqrt", x.value());
  return in_work_dtype([](const Tensor& wide) { return 1 / sqrt(wide); }, x);
}

}  // namespace tare
