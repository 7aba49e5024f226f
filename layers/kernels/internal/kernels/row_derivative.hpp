// Derivatives of any order of layer and RMS norm. xhat is the gradient of one number for each row,
// its length times sqrt(variance + eps), so they are all derivatives of that potential
// (docs/derivations.md).
#pragma once

#include <tare/kernels.hpp>

namespace tare::kernels {

/// A direction in x's space: values * scale. The gradients are written only if they are not null.
struct Direction {
  const void* values;  ///< Like x.
  const void* scale;   ///< One for each position in a row; null stands for 1.
  void* d_values;
  void* d_scale;
};

/// The sum over the rows of the potential's derivative along each of the directions in turn.
struct RowDerivative {
  DType dtype;  ///< f32 or f64, of all but the statistics.
  Index rows;
  Index length;
  const void* x;
  const double* mean;  ///< Null for RMS norm.
  const double* rstd;
  const Direction* directions;
  int order;  ///< The number of directions, from 1 to 62.
  void* dx;
};

/// Outside [1 / this, this], the powers of an rstd may leave the range of f32.
inline constexpr double largest_narrow_rstd = 0x1p20;

/// Writes the gradients of that sum. x is not empty.
std::size_t backward_scratch(const RowDerivative& derivative, int threads) noexcept;
Status backward(const RowDerivative& derivative, std::span<std::byte> scratch,
                const Threads& threads) noexcept;

}  // namespace tare::kernels
