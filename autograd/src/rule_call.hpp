#pragma once

#include "recording.hpp"

namespace tare {

class Sums;

/// One call of a backward rule: all that its `Backward` can ask about.
struct RuleCall {
  /// In a backward pass, `pass_sums` are its sums and `nodes` the nodes of the op's inputs.
  RuleCall(const Operation& op, const Tensors& gradients, const std::vector<bool>& wanted,
           Sums* pass_sums = nullptr, std::span<const Node> nodes = {})
      : operation{op},
        dy{gradients},
        needs{wanted},
        sums{pass_sums},
        input_nodes{nodes},
        saved{op.operands().size()} {
    for (const Operand& x : op.operands()) saved.append([&] { return op.saved(x); });
  }

  /// Runs the rule, and checks what it returns: one contribution for each input.
  Tensors run() const;

  static const RuleCall& of(const Backward& b) { return b.call_; }

  const Operation& operation;
  const Tensors& dy;
  const std::vector<bool>& needs;
  Sums* sums;
  std::span<const Node> input_nodes;
  ShortList<Tensor, 4> saved;  ///< The inputs, and then the outputs.
};

/// A fused op's kernel gives constants. This records them as the results of an op, whose rule
/// differentiates the fused op's definition.
void record_kernel(const Operation& operation, const Backward& b, Tensors& contributions);

}  // namespace tare
