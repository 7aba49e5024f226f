#pragma once

#include <tare/module.hpp>

#include "layers/unlisted.hpp"

namespace tare {

/// Throws the Error being handled again, as one that came out of `layer`.
[[noreturn]] void rethrow_from(const Layer& layer);

/// Calls `forward` in the place of the layer's own, so that errors know their path.
template <class Forward>
Tensor run_as(const Layer& layer, const Forward& forward) {
  const UnlistedParameters::Forward own_forward{layer};
  try {
    return forward();
  } catch (const Error&) {
    rethrow_from(layer);
  }
}

}  // namespace tare
