// The transformer's layers, on sequences [N, length, width], with the weights of PyTorch's.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <tare/attention.hpp>
#include <tare/norm_layers.hpp>
#include <vector>

namespace tare {

/// The settings of an encoder or decoder layer.
struct TransformerLayerOptions {
  Index dim_feedforward = 2048;
  double dropout = 0.1;  ///< Of the attention weights, the hidden features and each branch.
  std::function<Tensor(const Tensor&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool norm_first = false;  ///< Normalize each branch's input, not each residual sum.
  bool bias = true;
  bool causal = false;                    ///< The self-attention is causal in every call.
  std::optional<RotaryOptions> rotary{};  ///< For the self-attention.
};

/// Self-attention and then a feed-forward network, each a residual branch with a layer norm. A
/// causal one is a block of a decoder-only model.
class TransformerEncoderLayer : public Layer {
 public:
  /// Throws unless the heads divide the width.
  TransformerEncoderLayer(Index width, Index heads, const TransformerLayerOptions& options = {});

  Tensor forward(const Tensor& x) const override { return apply(x, {}); }

  using Layer::operator();
  /// With masks, positions or a cache for the self-attention.
  Tensor operator()(const Tensor& x, const AttentionInputs& inputs) const;

  void visit(Visitor& visitor) override;

  MultiheadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;

 private:
  Tensor apply(const Tensor& x, const AttentionInputs& inputs) const;

  TransformerLayerOptions options_;
};

/// The same with cross-attention to an encoder's result between the two branches.
class TransformerDecoderLayer : public Module {
 public:
  /// Throws unless the heads divide the width.
  TransformerDecoderLayer(Index width, Index heads, const TransformerLayerOptions& options = {});

  /// `inputs` are for the self-attention, and `memory_inputs` for the cross-attention to `memory`
  /// [N, any length, width]. Each takes a cache of its own.
  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionInputs& inputs = {},
                    const AttentionInputs& memory_inputs = {}) const;

  void visit(Visitor& visitor) override;

  MultiheadAttention self_attn;
  MultiheadAttention multihead_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  LayerNorm norm3;

 private:
  TransformerLayerOptions options_;
};

/// The optional part of a stack of layers.
struct TransformerStackOptions {
  std::optional<LayerNorm> norm{};  ///< After the last layer.
};

/// AttentionInputs for every layer of a stack.
struct TransformerStackInputs {
  Tensor mask{};
  Tensor key_padding_mask{};
  bool causal = false;
  std::span<KeyValueCache> caches{};  ///< None, or one for each layer.
  Tensor positions{};
};

/// Encoder layers applied one after another.
class TransformerEncoder : public Layer {
 public:
  /// Each starts as a clone of `layer`. Throws unless `count` is positive.
  TransformerEncoder(const TransformerEncoderLayer& layer, Index count,
                     const TransformerStackOptions& options = {});

  Tensor forward(const Tensor& x) const override { return apply(x, {}); }

  using Layer::operator();
  /// With masks, positions or caches.
  Tensor operator()(const Tensor& x, const TransformerStackInputs& inputs) const;

  void visit(Visitor& visitor) override;

  std::vector<TransformerEncoderLayer> layers;
  std::optional<LayerNorm> norm;

 private:
  Tensor apply(const Tensor& x, const TransformerStackInputs& inputs) const;
};

/// Decoder layers applied one after another.
class TransformerDecoder : public Module {
 public:
  /// Each starts as a clone of `layer`. Throws unless `count` is positive.
  TransformerDecoder(const TransformerDecoderLayer& layer, Index count,
                     const TransformerStackOptions& options = {});

  /// As for one layer.
  Tensor operator()(const Tensor& x, const Tensor& memory,
                    const TransformerStackInputs& inputs = {},
                    const TransformerStackInputs& memory_inputs = {}) const;

  void visit(Visitor& visitor) override;

  std::vector<TransformerDecoderLayer> layers;
  std::optional<LayerNorm> norm;
};

}  // namespace tare
