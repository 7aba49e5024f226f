// The norms' settings as text, in the order of their enumerators.
#pragma once

#include <string_view>
#include <tare/norm_settings.hpp>
#include <tare/record.hpp>

namespace tare {

inline constexpr std::string_view activation_names[] = {
    "none",       "relu", "relu6",   "relu_n1_to_1", "relux",
    "leaky_relu", "tanh", "sigmoid", "silu",         "gelu"};
inline constexpr std::string_view convention_names[] = {"pytorch", "onnx", "tensorflow"};
inline constexpr std::string_view region_names[] = {"across", "within"};

/// Adds `activation`, and its `limit` or `slope`, unless it is none.
void append_attributes(Attributes& attributes, const Activation& activation);

}  // namespace tare
