// The settings that the normalization ops, layers and kernels share.
#pragma once

#include <cstdint>

namespace tare {

/// A function fused into a norm, after gamma and beta. At a clamp's corner the derivative is 0.
struct Activation {
  /// Which function.
  enum class Kind : std::uint8_t {
    none,
    relu,
    relu6,
    relu_n1_to_1,
    relux,
    leaky_relu,
    tanh,
    sigmoid,
    silu,
    gelu
  };

  Kind kind = Kind::none;
  double limit = -1;    ///< Of `relux`, which is refused until it is set.
  double slope = 0.01;  ///< Of `leaky_relu`.

  static constexpr Activation none() { return {}; }
  static constexpr Activation relu() { return {Kind::relu}; }
  /// Clamps to [0, 6].
  static constexpr Activation relu6() { return {Kind::relu6}; }
  /// Clamps to [-1, 1].
  static constexpr Activation relu_n1_to_1() { return {Kind::relu_n1_to_1}; }
  /// Clamps to [0, limit].
  static constexpr Activation relux(double limit) { return {Kind::relux, limit}; }
  static constexpr Activation leaky_relu(double slope = 0.01) {
    return {.kind = Kind::leaky_relu, .slope = slope};
  }
  static constexpr Activation tanh() { return {Kind::tanh}; }
  static constexpr Activation sigmoid() { return {Kind::sigmoid}; }
  static constexpr Activation silu() { return {Kind::silu}; }
  /// The exact one, z * Φ(z).
  static constexpr Activation gelu() { return {Kind::gelu}; }

  constexpr bool operator==(const Activation&) const = default;
};

/// Whose rules running statistics or an LRN window follow. docs/normalization.md compares them.
enum class Convention : std::uint8_t { pytorch, onnx, tensorflow };

/// Whether an LRN window runs across channels, or is a square of pixels within each channel.
enum class Region : std::uint8_t { across, within };

}  // namespace tare
