#include <cmath>
#include <tare/init.hpp>
#include <tare/linear_ops.hpp>
#include <tare/lora.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/random.hpp>
#include <tare/tape.hpp>

#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

const LoRAOptions& checked_lora(const LoRAOptions& options) {
  if (options.rank < 1) fail("LoRA: the rank must be positive, not {}", options.rank);
  if (!std::isfinite(options.alpha)) fail("LoRA: alpha {} is not finite", options.alpha);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail("LoRA: dropout {} is not from 0 to 1", options.dropout);
  return options;
}

double lora_scale(const LoRAOptions& options) {
  return options.alpha / static_cast<double>(options.rank);
}

}  // namespace

LoRA::LoRA(const Linear& layer, const LoRAOptions& options)
    : base{layer},
      lora_A{layer.weight.shape()[1], checked_lora(options).rank, {.bias = false}},
      lora_B{options.rank, layer.weight.shape()[0], {.bias = false}},
      options_{options} {
  init::constant(lora_B.weight, 0);
  lora_A.to(layer.weight.dtype());
  lora_B.to(layer.weight.dtype());
  base.set_trainable(false);
  train(layer.is_training());
}

// The scale is applied where the features are fewest.
Tensor LoRA::forward(const Tensor& x) const {
  const Tensor y = base(x);
  return y +
         lora_B(lora_A(dropout(x, is_training() ? options_.dropout : 0)) * lora_scale(options_));
}

void LoRA::visit(Visitor& visitor) {
  visitor("", base);
  visitor("lora_A", lora_A);
  visitor("lora_B", lora_B);
}

Linear LoRA::merged() const {
  const NoRecord pause;
  const MixedPrecision full_precision{DType::f32};
  const auto wide = [&](const Linear& layer) -> Tensor {
    return layer.weight.value().to(work_dtype(base.weight.dtype()));
  };
  Linear plain = clone(base);
  plain.weight.assign(wide(base) + matmul(wide(lora_B) * lora_scale(options_), wide(lora_A)));
  plain.set_trainable(true);
  return plain;
}

LoRAAdapters::LoRAAdapters(const Module& model) {
  for_each_module(for_reading(model), [&](const std::string& path, const Module& module) {
    const auto* const layer = dynamic_cast<const LoRA*>(&module);
    if (layer == nullptr) return;
    weights_.push_back({joined_path(path, "lora_A.weight"), layer->lora_A.weight});
    weights_.push_back({joined_path(path, "lora_B.weight"), layer->lora_B.weight});
  });
  if (weights_.empty()) fail("LoRAAdapters: the model lists no LoRA in its visit");
}

void LoRAAdapters::visit(Visitor& visitor) {
  for (auto& [path, weight] : weights_) visitor(path, weight);
}

}  // namespace tare
