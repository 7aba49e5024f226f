#pragma once

#include <functional>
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

/// All that `Layer::operator()` does around `forward`, for a layer's other ways to be called.
Tensor call_layer(const Layer& layer, const std::function<Tensor()>& forward);

}  // namespace tare
