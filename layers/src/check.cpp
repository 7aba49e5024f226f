#include <tare/module.hpp>

#include "autograd/checking.hpp"
#include "layers/unlisted.hpp"

namespace tare {
namespace {

// Buffers are not checked, but they are moved: a fresh running variance of 1 could hide a mistake.
Parameters slots_of(const Module& module) {
  Parameters slots = module.parameters();
  for (const NamedParameter& buffer : module.buffers()) {
    if (is_floating(buffer.parameter.dtype())) slots.push_back(buffer);
  }
  return slots;
}

}  // namespace

GradientCheck check_gradients(const Layer& layer, const Tensor& x, const CheckOptions& options) {
  const UnlistedParameters unlisted{layer, refusal_by("check_gradients")};
  return check_request({[&](const Tensors& in) { return layer(in[0]); }, {x}, slots_of(layer)},
                       options);
}

GradientCheck check_gradients(const Module& module, const std::function<Tensor()>& function,
                              const CheckOptions& options) {
  const UnlistedParameters unlisted{module, refusal_by("check_gradients")};
  return check_gradients(slots_of(module), function, options);
}

}  // namespace tare
