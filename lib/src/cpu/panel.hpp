#pragma once

#include "lib/xsimd.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// The columns of a product that are computed at once.
inline constexpr Index panel = 2 * lanes<float>;

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
