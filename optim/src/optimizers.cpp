#include <cmath>
#include <tare/optimizers.hpp>
#include <unordered_set>

#include "autograd/identity.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"
#include "update_loops.hpp"

namespace tare {
namespace {

void require_from_zero(std::string_view optimizer, std::string_view setting, double value) {
  if (!(value >= 0) || std::isinf(value))
    fail("{}: {} must be finite and 0 or more, not {}", optimizer, setting, value);
}

void require_below_one(std::string_view optimizer, std::string_view setting, double value) {
  if (!(value >= 0 && value < 1))
    fail("{}: {} must be from 0 to below 1, not {}", optimizer, setting, value);
}

template <class Step>
void run(void (*loop)(const Step&, const UpdateBuffers&), const Step& step, Array& weight,
         const Array& gradient, std::vector<Array>& moments) {
  const DType dtype = weight.dtype();
  UpdateBuffers whole{dtype, weight.size(), weight.writable_data(), gradient.data(), {}};
  for (std::size_t i = 0; i < moments.size(); ++i) whole.moments[i] = moments[i].writable_data();
  parallel_for(whole.count, 2, [&](Index begin, Index end) {
    loop(step, {dtype,
                end - begin,
                advance(whole.weight, begin, dtype),
                advance(whole.gradient, begin, dtype),
                {advance(whole.moments[0], begin, work_dtype(dtype)),
                 advance(whole.moments[1], begin, work_dtype(dtype))}});
  });
}

}  // namespace

Optimizer::Optimizer(const char* name, const Parameters& parameters, double learning_rate,
                     int moments)
    : name_{name}, moments_{moments} {
  set_learning_rate(learning_rate);
  std::unordered_set<Id> seen;
  for (const NamedParameter& named : parameters) {
    if (seen.insert(Identity::of(named.parameter)).second) members_.push_back({named, {}});
  }
}

void Optimizer::set_learning_rate(double learning_rate) {
  require_from_zero(name_, "the learning rate", learning_rate);
  learning_rate_ = learning_rate;
}

void Optimizer::step(const Gradients& gradients) {
  std::vector<Member*> due;
  bool any_ours = false;
  for (Member& member : members_) {
    const auto& [name, parameter] = member.named;
    if (!gradients.contains(parameter)) continue;
    any_ours = true;
    if (!parameter.trainable()) continue;
    const Array& gradient = gradients[parameter].value();
    if (gradient.dtype() != parameter.dtype()) {
      fail("{}: the gradient of '{}' is {}, but it is now {}", name_, name, gradient.dtype(),
           parameter.dtype());
    }
    if (!raw::all_finite(gradient))
      fail("{}: the gradient of '{}' is not finite; nothing was changed", name_, name);
    due.push_back(&member);
  }
  if (!any_ours && gradients.size() > 0) {
    fail("{}: none of the {} gradients is for a parameter of this optimizer", name_,
         gradients.size());
  }

  for (Member* member : due) {
    Parameter& parameter = member->named.parameter;
    State& state = member->state;
    const DType dtype = work_dtype(parameter.dtype());
    state.moments.resize(static_cast<std::size_t>(moments_));
    for (Array& moment : state.moments)
      moment = moment.defined() ? moment.to(dtype) : Array::full(parameter.shape(), 0, dtype);
    ++state.steps;
    parameter.update([&](Array& weight) {
      update(weight, gradients[parameter].value(), state, learning_rate_);
    });
  }
}

SGD::SGD(const Parameters& parameters, const SGDOptions& options)
    : Optimizer{"SGD", parameters, options.learning_rate, options.momentum != 0 ? 1 : 0},
      options_{options} {
  require_from_zero("SGD", "momentum", options.momentum);
  require_from_zero("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail("SGD: nesterov needs a momentum above 0");
}

void SGD::update(Array& weight, const Array& gradient, State& state, double learning_rate) const {
  const SgdStep step{learning_rate, options_.momentum, options_.weight_decay, options_.nesterov};
  run(loops<UpdateLoops>().sgd, step, weight, gradient, state.moments);
}

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options)
    : Optimizer{"AdamW", parameters, options.learning_rate, 2}, options_{options} {
  require_below_one("AdamW", "beta1", options.beta1);
  require_below_one("AdamW", "beta2", options.beta2);
  require_from_zero("AdamW", "eps", options.eps);
  require_from_zero("AdamW", "weight_decay", options.weight_decay);
}

void AdamW::update(Array& weight, const Array& gradient, State& state, double learning_rate) const {
  const auto steps = static_cast<double>(state.steps);
  const AdamStep step{.rate = learning_rate / (1 - std::pow(options_.beta1, steps)),
                      .beta1 = options_.beta1,
                      .beta2 = options_.beta2,
                      .root_correction = 1 / std::sqrt(1 - std::pow(options_.beta2, steps)),
                      .eps = options_.eps,
                      .shrink = 1 - learning_rate * options_.weight_decay};
  run(loops<UpdateLoops>().adam, step, weight, gradient, state.moments);
}

}  // namespace tare
