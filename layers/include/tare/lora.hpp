// Low-rank adaptation (Hu et al. 2021), with the defaults and the saved keys of PEFT's.
#pragma once

#include <tare/layers.hpp>

namespace tare {

/// The settings of a LoRA.
struct LoRAOptions {
  Index rank = 8;
  double alpha = 8;
  double dropout = 0;  ///< Of the adapter's input, in training only.
};

/// base(x) + alpha / rank * lora_B(lora_A(x)). `lora_B` starts as zeros, so it starts as the base.
/// The base's keys stay `weight` and `bias`.
class LoRA : public Layer {
 public:
  /// Shares the layer's weights, and freezes them. Throws unless the rank is positive.
  explicit LoRA(const Linear& layer, const LoRAOptions& options = {});

  Tensor forward(const Tensor& x) const override;
  void visit(Visitor& visitor) override;

  /// A trainable layer with weights of its own, which computes what this does in eval mode.
  Linear merged() const;

  Linear base;
  Linear lora_A;  ///< Its weight is [rank, in].
  Linear lora_B;  ///< Its weight is [out, rank].

 private:
  LoRAOptions options_;
};

/// The weights of every `lora_A` and `lora_B` in a model, shared with it and under the same paths,
/// to be trained, saved and loaded by themselves: `save(LoRAAdapters{model}, path)`.
class LoRAAdapters : public Module {
 public:
  /// Throws if the model has no LoRA.
  explicit LoRAAdapters(const Module& model);

  void visit(Visitor& visitor) override;

 private:
  Parameters weights_;
};

}  // namespace tare
