#pragma once

#include "lib/xsimd.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// Not `v != v`, which is false for NaN in xsimd 8's AVX.
template <class V>
auto is_nan(V v) {
  return !(v == v);
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
