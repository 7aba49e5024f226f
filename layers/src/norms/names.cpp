#include "layers/names.hpp"

#include "autograd/rules.hpp"

namespace tare {

void append_attributes(Attributes& attributes, const Activation& activation, double gamma_offset) {
  if (gamma_offset != 0) attributes.push_back({"gamma_offset", gamma_offset});
  if (activation.kind == Activation::Kind::none) return;
  attributes.push_back(
      attribute("activation", activation_names[static_cast<int>(activation.kind)]));
  if (activation.kind == Activation::Kind::relux) attributes.push_back({"limit", activation.limit});
  if (activation.kind == Activation::Kind::leaky_relu)
    attributes.push_back({"slope", activation.slope});
}

}  // namespace tare
