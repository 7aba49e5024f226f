// Higher derivatives of a fused op, whose first comes from a kernel that no tape can follow.
#include <tare/arithmetic.hpp>
#include <tare/reductions.hpp>
#include <utility>

#include "rule_call.hpp"

namespace tare {
namespace {

// The rule of a fused op's backward kernel, whose inputs are the op's and then dy, and whose
// outputs are the gradients of the inputs in `produced`. It differentiates the definition twice.
Rule rule_from_definition(std::function<Tensor(const Tensors&)> definition, int count,
                          std::vector<int> produced) {
  return [definition = std::move(definition), count,
          produced = std::move(produced)](const Backward& b) {
    Tape second;
    Tensors arguments;
    Tensors wanted;
    for (int i = 0; i <= count; ++i) {
      arguments.push_back(b.needs(i) ? wanted.emplace_back(second.watch(b.input(i))) : b.input(i));
    }
    const Tensor dy = arguments.back();
    arguments.pop_back();

    Tape first;
    Tensors watched;
    for (const int i : produced) arguments[i] = watched.emplace_back(first.watch(arguments[i]));
    const Tensors firsts =
        first.gradient(definition(arguments), watched, dy, {.allow_unused = true});

    Tensor total = scalar(0.0);
    for (int i = 0; i < std::ssize(firsts); ++i) total += sum(firsts[i] * b.dy(i)).to(DType::f64);
    const Tensors seconds = second.gradient(total, wanted, {.allow_unused = true});
    Tensors result;
    auto next = seconds.begin();
    for (int i = 0; i <= count; ++i) result.push_back(b.needs(i) ? *next++ : Tensor{});
    return result;
  };
}

}  // namespace

void record_kernel(const Operation& operation, const Backward& b, Tensors& contributions) {
  const int count = static_cast<int>(contributions.size());
  Tensors inputs;
  std::vector<int> produced;
  std::vector<Array> values;
  for (int i = 0; i < count; ++i) {
    inputs.push_back(b.input(i));
    if (!b.needs(i) || !contributions[i].defined()) continue;
    produced.push_back(i);
    values.push_back(contributions[i].value());
  }
  inputs.push_back(b.dy());
  const Tensors outputs = record(operation.name + "_backward", values, inputs,
                                 rule_from_definition(operation.definition(), count, produced),
                                 {.attributes = operation.attributes(), .saves = Saves::inputs});
  for (std::size_t i = 0; i < produced.size(); ++i) contributions[produced[i]] = outputs[i];
}

}  // namespace tare
