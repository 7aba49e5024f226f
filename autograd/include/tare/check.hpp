// Checking gradients against finite differences.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <tare/tensor.hpp>

namespace tare {

/// `inconclusive` means that finite differences cannot judge: at a kink, say, or for a function
/// that is not deterministic.
enum class Verdict { pass, fail, inconclusive };

/// The enumerator's name.
std::string_view name_of(Verdict verdict);

/// What to check.
struct CheckOptions {
  int order = 1;           ///< Derivatives 1 to `order` are checked; at most 3.
  std::uint64_t seed = 0;  ///< For the random weights that reduce the output to one number.
};

/// What a check found.
struct GradientCheck {
  Verdict verdict = Verdict::pass;
  int order = 1;              ///< The order that decided the verdict.
  double error = 0;           ///< The largest relative difference at that order.
  std::string explanation{};  ///< Unless it passed: the element, both values and the reason.
};

/// Compares the tape's derivatives of `function` with finite differences, for every element of
/// every floating input. Inputs and parameters are read as f64, and NaN fails. Parameters, running
/// statistics and the default generator are left as they were.
GradientCheck check_gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& x,
                              const CheckOptions& options = {});
GradientCheck check_gradients(const std::function<Tensor(const Tensors&)>& function,
                              const Tensors& inputs, const CheckOptions& options = {});

/// Prints the verdict's name.
std::ostream& operator<<(std::ostream& out, Verdict verdict);
/// Prints one line, with its newline.
std::ostream& operator<<(std::ostream& out, const GradientCheck& check);

}  // namespace tare
