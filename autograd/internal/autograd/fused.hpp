// Higher derivatives of a fused op with several outputs. For one, see RecordOptions::definition.
#pragma once

#include <tare/record.hpp>

namespace tare {

/// The function that a fused op computes, in ordinary ops.
struct FusedDefinition {
  std::string_view name;
  Attributes attributes;
  int outputs;
  std::function<Tensors(const Tensors&)> function;
};

/// For a rule whose `gradients` come from a kernel: makes them the outputs of an op of their own,
/// whose rule differentiates the definition. The inputs must be saved.
void record_gradients(const FusedDefinition& definition, const Backward& b, Tensors& gradients);

}  // namespace tare
