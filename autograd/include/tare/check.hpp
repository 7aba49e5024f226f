// Checking gradients against finite differences. docs/checking.md gives the method.
//
// Inputs and parameters are read as f64, or as f32 by a function that can do no other. NaN fails.
// Parameters, running statistics and the default generator are left as they were, but no other
// thread may use them meanwhile. Every form throws if there is nothing floating to check, or the
// order is not 1, 2 or 3.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>
#include <tare/parameter.hpp>
#include <utility>

namespace tare {

/// `inconclusive` means that finite differences cannot judge: at a kink, say, for a function that
/// is not deterministic or rounds to 16 bits, or where rounding could hide a wrong element.
enum class Verdict { pass, fail, inconclusive };

/// How a wrong gradient stands to the right one.
enum class Pattern {
  none,
  wrong_sign,
  constant_factor,
  transposed,  ///< The gradient is, or the Jacobian that it was computed with.
  all_zero,
  missing_cross_terms,  ///< The Jacobian's diagonal is right, and there is nothing beside it.
  ignores_dy,
};

/// The enumerator's name.
std::string_view name_of(Verdict verdict);
std::string_view name_of(Pattern pattern);

/// What to check.
struct CheckOptions {
  int order = 1;           ///< Derivatives 1 to `order` are checked; at most 3.
  std::uint64_t seed = 0;  ///< For the random weights and directions.
};

/// What a check found. The fields from `input` on are set unless it passed, where they are known.
struct GradientCheck {
  Verdict verdict = Verdict::pass;
  int order = 1;              ///< The order that decided the verdict.
  double error = 0;           ///< The largest relative difference at that order.
  std::string explanation{};  ///< All that follows, as text; empty for a pass in f64.

  DType precision = DType::f64;  ///< f32 if the function computes in it.
  std::string input{};           ///< "x", "input 2", or a parameter's path.
  Shape element{};               ///< The indices of its worst element, if one stands out.
  double claimed = 0;            ///< The derivative there, by the tape.
  double measured = 0;           ///< And by finite differences.
  std::string op{};              ///< The op whose rule is wrong.
  Pattern pattern = Pattern::none;
  double factor = 1;  ///< Claimed over measured, for `constant_factor` and `wrong_sign`.
};

/// Checks the derivatives of `function` with respect to each floating input.
GradientCheck check_gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& x,
                              const CheckOptions& options = {});
GradientCheck check_gradients(const std::function<Tensor(const Tensors&)>& function,
                              const Tensors& inputs, const CheckOptions& options = {});

/// Checks those with respect to each trainable parameter, at its value and at a moved one.
GradientCheck check_gradients(const Parameters& parameters, const std::function<Tensor()>& function,
                              const CheckOptions& options = {});

/// A kernel that knows no tape. `forward(x, y)` fills y, which comes as NaN, and
/// `backward(x, dy, dx)` fills dx, which comes zeroed. Several inputs go one after another in x.
template <class T>
using ForwardKernel = std::function<void(std::span<const T>, std::span<T>)>;
template <class T>
using BackwardKernel = std::function<void(std::span<const T>, std::span<const T>, std::span<T>)>;

/// Checks `backward` against `forward`, whose y has `y_size` elements. Throws past order 1.
GradientCheck check_gradients(const ForwardKernel<double>& forward,
                              const BackwardKernel<double>& backward, std::span<const double> x,
                              std::size_t y_size, const CheckOptions& options = {});
GradientCheck check_gradients(const ForwardKernel<float>& forward,
                              const BackwardKernel<float>& backward, std::span<const float> x,
                              std::size_t y_size, const CheckOptions& options = {});

namespace detail {
template <class Function, std::size_t... i>
auto call_with_each(const Function& function, const Tensor* inputs, std::index_sequence<i...>)
    -> decltype(Tensor{function(inputs[i]...)}) {
  return function(inputs[i]...);
}
}  // namespace detail

/// For a function with one argument for each input: `check_gradients(f, {a, b}, {.order = 2})`.
template <class Function, std::size_t count>
requires(count > 1) && requires(const Function& function) {
  detail::call_with_each(function, nullptr, std::make_index_sequence<count>{});
}
GradientCheck check_gradients(const Function& function, const Tensor (&inputs)[count],
                              const CheckOptions& options = {}) {
  const std::function<Tensor(const Tensors&)> of_list = [&](const Tensors& list) {
    return detail::call_with_each(function, list.data(), std::make_index_sequence<count>{});
  };
  return check_gradients(of_list, Tensors(inputs, inputs + count), options);
}

/// The same without the braces: `check_gradients(f, a, b)`.
template <class Function, std::same_as<Tensor>... More>
GradientCheck check_gradients(const Function& function, const Tensor& first,
                              const std::same_as<Tensor> auto& second, const More&... more) {
  const Tensor inputs[] = {first, second, more...};
  return check_gradients(function, inputs);
}

/// Print the enumerator's name.
std::ostream& operator<<(std::ostream& out, Verdict verdict);
std::ostream& operator<<(std::ostream& out, Pattern pattern);

/// Prints one line, with its newline.
std::ostream& operator<<(std::ostream& out, const GradientCheck& check);

}  // namespace tare
