// How the norms appear on a tape: their inputs, and their settings as text.
#pragma once

#include <string_view>
#include <tare/norm_settings.hpp>
#include <tare/record.hpp>

namespace tare {

/// The inputs of a mean and variance norm. A list ends after the last part that it has: beta, the
/// running statistics or the lengths.
struct NormInput {
  enum : int { x, gamma, beta, running_mean, running_var, residual, lengths };
};

// In the order of their enumerators.
inline constexpr std::string_view activation_names[] = {
    "none",       "relu", "relu6",   "relu_n1_to_1", "relux",
    "leaky_relu", "tanh", "sigmoid", "silu",         "gelu"};
inline constexpr std::string_view convention_names[] = {"pytorch", "onnx", "tensorflow"};
inline constexpr std::string_view region_names[] = {"across", "within"};

/// Adds `gamma_offset` unless it is 0, and `activation` with its `limit` or `slope` unless it is
/// none.
void append_attributes(Attributes& attributes, const Activation& activation, double gamma_offset);

}  // namespace tare
