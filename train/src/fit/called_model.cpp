#include "called_model.hpp"

#include <fmt/ranges.h>

#include "layers/calling.hpp"
#include "layers/walk.hpp"
#include "lib/fail.hpp"

namespace tare {

CalledModel::CalledModel(const char* op, ModelCall call) : op_{op}, call_{std::move(call)} {
  ModuleMode::of(*this) = ModuleMode::of(*call_.model_);
  if (call_.calls_.empty())
    fail("{}: the model has no forward that takes 1 to {} tensors and returns one", op,
         ModelCall::most_inputs);
}

Tensor CalledModel::outputs(const Batch& batch) const {
  const Tensors inputs = batch.all_inputs();
  auto found = call_.calls_.find(inputs.size());
  if (found == call_.calls_.end()) found = call_.calls_.find(ModelCall::any_count);
  if (found == call_.calls_.end()) {
    std::vector<std::size_t> counts;
    for (const auto& entry : call_.calls_) counts.push_back(entry.first);
    fail(
        "{}: a batch has {} input{}, but the model takes {}; pass {{model, function}} to call it "
        "another way",
        op_, inputs.size(), inputs.size() == 1 ? "" : "s", fmt::join(counts, " or "));
  }
  return call_layer(*this, [&] { return found->second(inputs); });
}

ModelCall call_of(Layer& layer) {
  return {layer, [&layer](const Tensor& x) { return layer(x); }};
}

}  // namespace tare
