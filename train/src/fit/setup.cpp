#include "setup.hpp"

#include <algorithm>
#include <tare/norm_layers.hpp>
#include <tare/tape.hpp>
#include <unordered_set>

#include "autograd/identity.hpp"
#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "lib/rewind.hpp"
#include "optim/state.hpp"

namespace tare {

void check_fit(const Dataset& data, const FitOptions& options) {
  if (data.size() < 1) fail("fit: there are no examples");
  if (options.epochs < 1 || options.batch_size < 1 || options.steps.value_or(1) < 1) {
    fail("fit: epochs {}, batch_size {} and steps {} must be positive", options.epochs,
         options.batch_size, options.steps.value_or(1));
  }
  if (options.patience < 0 || options.checkpoint_steps < 0)
    fail("fit: patience {} and checkpoint_steps {} must be 0 or more", options.patience,
         options.checkpoint_steps);
  if (!(options.validation_share >= 0 && options.validation_share < 1))
    fail("fit: validation_share {} is not from 0 to below 1", options.validation_share);
  if (options.resume && (options.overwrite || options.out.empty()))
    fail("fit: resume needs the folder of the run as out, and no overwrite");
}

bool needs_two_rows(CalledModel& model, const Dataset& data, const FitOptions& options) {
  const NoRecord pause;
  const Rewind rewind;
  std::vector<const Module*> norms;
  for_each_module(model, [&](const std::string&, const Module& module) {
    const auto* const norm = dynamic_cast<const BatchNorm*>(&module);
    if (norm != nullptr && !norm->is_frozen()) norms.push_back(norm);
  });
  if (norms.empty()) return false;
  bool found = false;
  const LayerObserver observer{[&](const Layer& layer, const Tensor& y) {
    if (std::find(norms.begin(), norms.end(), &layer) == norms.end()) return;
    const bool is_last = dynamic_cast<const BatchNorm&>(layer).options().layout == Layout::nhwc;
    found = found || y.size() == 2 * y.shape()[is_last ? -1 : 1];
  }};
  const EvalMode mode{model};
  model.outputs(data.batches(2, {.layout = options.layout, .dtype = options.dtype})[0]);
  return found;
}

Parameters parameters_beside(const Module& model, const Optimizer* optimizer) {
  if (optimizer == nullptr) return {};
  std::unordered_set<Id> of_model;
  for (const NamedParameter& named : model.parameters())
    of_model.insert(Identity::of(named.parameter));
  Parameters others = OptimizerState::parameters_of(*optimizer);
  std::erase_if(others, [&](const NamedParameter& named) {
    return of_model.contains(Identity::of(named.parameter));
  });
  return others;
}

}  // namespace tare
