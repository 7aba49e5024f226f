// The public forms of the checker, and their printing.
#include <cmath>
#include <ostream>
#include <tare/record.hpp>

#include "autograd/checking.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

constexpr std::string_view users_op = "kernel";

template <class T>
GradientCheck check_kernel(const ForwardKernel<T>& forward, const BackwardKernel<T>& backward,
                           std::span<const T> x, std::size_t y_size, const CheckOptions& options) {
  if (options.order != 1)
    fail("check_gradients: plain functions have only order 1, not {}", options.order);
  if (!forward || !backward) fail("check_gradients: the forward or backward function is empty");
  const auto rule = [&](const Backward& b) {
    Array dx = Array::full(b.input_shape(0), 0, dtype_of<T>);
    backward(b.input(0).span<T>(), b.dy().span<T>(), dx.writable<T>());
    return Tensors{dx};
  };
  const auto function = [&](const Tensors& inputs) {
    Array y = Array::full({y_size}, NAN, dtype_of<T>);  // so that one left unwritten shows
    forward(inputs[0].span<T>(), y.writable<T>());
    return record(users_op, y, inputs, rule);
  };
  return check_request({.function = function, .inputs = {tensor(x)}, .is_plain_kernel = true},
                       options);
}

}  // namespace

GradientCheck check_gradients(const std::function<Tensor(const Tensors&)>& function,
                              const Tensors& inputs, const CheckOptions& options) {
  return check_request({function, inputs}, options);
}

GradientCheck check_gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& x,
                              const CheckOptions& options) {
  require_floating("check_gradients", x.value());
  return check_request({[&](const Tensors& inputs) { return function(inputs[0]); }, {x}}, options);
}

GradientCheck check_gradients(const Parameters& parameters, const std::function<Tensor()>& function,
                              const CheckOptions& options) {
  return check_request({[&](const Tensors&) { return function(); }, {}, parameters}, options);
}

GradientCheck check_gradients(const ForwardKernel<double>& forward,
                              const BackwardKernel<double>& backward, std::span<const double> x,
                              std::size_t y_size, const CheckOptions& options) {
  return check_kernel(forward, backward, x, y_size, options);
}

GradientCheck check_gradients(const ForwardKernel<float>& forward,
                              const BackwardKernel<float>& backward, std::span<const float> x,
                              std::size_t y_size, const CheckOptions& options) {
  return check_kernel(forward, backward, x, y_size, options);
}

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::pass ? "pass" : verdict == Verdict::fail ? "fail" : "inconclusive";
}

std::string_view name_of(Pattern pattern) {
  constexpr std::string_view names[] = {"none",       "wrong_sign", "constant_factor",
                                        "transposed", "all_zero",   "missing_cross_terms",
                                        "ignores_dy"};
  return names[static_cast<int>(pattern)];
}

std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << name_of(verdict); }
std::ostream& operator<<(std::ostream& out, Pattern pattern) { return out << name_of(pattern); }

std::ostream& operator<<(std::ostream& out, const GradientCheck& check) {
  const std::string detail =
      check.verdict != Verdict::pass
          ? check.explanation
          : fmt::format("the largest relative difference is {:.1e}{}{}", check.error,
                        check.explanation.empty() ? "" : "; ", check.explanation);
  return out << fmt::format("{} at order {}: {}\n", name_of(check.verdict), check.order, detail);
}

}  // namespace tare
