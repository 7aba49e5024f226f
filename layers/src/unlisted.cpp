#include "layers/unlisted.hpp"

#include "layers/walk.hpp"
#include "lib/fail.hpp"

namespace tare {

UnlistedParameters::UnlistedParameters(const Module& model, Report report)
    : report_{std::move(report)}, outer_{current} {
  for_each_module(for_reading(model),
                  [&](const std::string&, const Module& module) { modules_.insert(&module); });
  for_each_slot(for_reading(model), [&](const std::string&, const Parameter& parameter) {
    listed_.insert(Identity::of(parameter));
  });
  current = this;  // last, since all before it may throw
}

void UnlistedParameters::Forward::begin(const Layer& layer) {
  if (!current->modules_.contains(&layer)) return;
  // A parameter that is made during the call is a local, not a member.
  observer_.emplace([model = current, began = Identity::fresh()](const Parameter& parameter) {
    const Id id = Identity::of(parameter);
    if (!model->listed_.contains(id) && (id & ~parameter_bit) < began) model->report_(parameter);
  });
}

UnlistedParameters::Report refusal_by(const char* op) {
  return [op](const Parameter& parameter) {
    fail(
        "{}: the model's forward reads a trainable parameter ({}) that would be neither trained "
        "nor saved; list its member in visit, or freeze it with set_trainable(false)",
        op, describe(parameter.value()));
  };
}

}  // namespace tare
