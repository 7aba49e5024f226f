#include <tare/arithmetic.hpp>
#include <tare/gradients.hpp>

#include "autograd/identity.hpp"
#include "lib/fail.hpp"

namespace tare {

void Gradients::add(const NamedParameter& named, const Tensor& gradient) {
  const Parameter& parameter = named.parameter;
  if (!gradient.defined() || gradient.shape() != parameter.shape() ||
      gradient.dtype() != parameter.tensor().dtype()) {
    fail("Gradients: {} is no gradient for '{}', which is {}", describe(gradient.value()),
         named.name, describe(parameter.value()));
  }
  const auto [place, is_new] = places_.try_emplace(Identity::of(parameter), entries_.size());
  if (is_new) {
    entries_.push_back({named.name, parameter, gradient});
  } else {
    entries_[place->second].gradient += gradient;
  }
}

bool Gradients::contains(const Parameter& parameter) const {
  return parameter.defined() && places_.contains(Identity::of(parameter));
}

const Tensor& Gradients::operator[](const Parameter& parameter) const {
  if (!contains(parameter))
    fail("Gradients: there is none for that {} parameter", describe(parameter.value()));
  return entries_[places_.at(Identity::of(parameter))].gradient;
}

const Tensor& Gradients::operator[](std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.name == name) return entry.gradient;
  }
  fail("Gradients: none of the {} is named '{}'", size(), name);
}

Gradients& Gradients::operator+=(const Gradients& other) {
  for (const Entry& entry : other) add({entry.name, entry.parameter}, entry.gradient);
  return *this;
}

Gradients& Gradients::operator*=(double factor) {
  for (Entry& entry : entries_) entry.gradient *= factor;
  return *this;
}

}  // namespace tare
