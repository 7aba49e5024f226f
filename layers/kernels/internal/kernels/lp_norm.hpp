#pragma once

#include <tare/kernels.hpp>

namespace tare::kernels {

/// y = x / max(its p-norm, eps) along the middle axis of an x of [outer, length, inner].
struct LpNorm {
  DType dtype;
  Index outer;
  Index length;
  Index inner;
  double p;
  double eps;

  const void* x;
  const void* dy;  ///< Null in the forward pass.
  void* result;    ///< y or dx
};

/// Either pass. x is not empty.
Status run_pass(const LpNorm& norm, const Threads& threads) noexcept;

}  // namespace tare::kernels
