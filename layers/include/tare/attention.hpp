#pragma once

#include <optional>
#include <tare/layers.hpp>
#include <tare/rotary.hpp>

namespace tare {

/// Where a causal mask's diagonal lies when the numbers of queries and keys differ.
enum class CausalAlignment {
  upper_left,   ///< Query i sees keys 0 to i, as under PyTorch's `is_causal`.
  lower_right,  ///< The last query sees every key, as a key-value cache needs.
};

/// Which keys a query may look at, and how they are weighted.
struct AttentionOptions {
  bool causal = false;  ///< A query sees the keys up to its own position.
  /// It broadcasts to [..., queries, keys]. A boolean one is true where a query may look. A
  /// floating one is added to the scores, and has a gradient; its dtype is the inputs', or f32 for
  /// 16 bits.
  Tensor mask{};
  double dropout = 0;  ///< Of the attention weights.
  /// For `causal` alone, and required unless there are as many queries as keys.
  std::optional<CausalAlignment> alignment{};
  std::optional<double> scale{};  ///< Of query keyᵀ; by default 1 / sqrt(width).
  /// Grouped-query attention. The third axis from the end counts heads, and each head of the key or
  /// the value serves an equal run of the query's.
  bool enable_gqa = false;
};

/// softmax(scale * query keyᵀ + mask) value, for query [..., queries, width], key [..., keys,
/// width] and value [..., keys, any]. A query that may see nothing gives zeros. The scores are not
/// stored, so memory is linear in the lengths, except for higher derivatives. For f16 and bf16 it
/// works in f32. Throws if shapes or dtypes disagree.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// The keys and values of the positions so far, for one attention layer. With no tape recording,
/// new ones are written in place, so generating takes no copy for each token. Under a tape they are
/// concatenated, which is differentiable. A copy goes on independently of the original.
class KeyValueCache {
 public:
  KeyValueCache() = default;

  /// Starts from keys [..., length, width] and values [..., length, any]. Throws if their lengths
  /// or dtypes differ.
  KeyValueCache(const Tensor& keys, const Tensor& values);

  /// Appends `key` and `value`, and gives `scaled_dot_product_attention` over all that it holds. A
  /// mask spans all of that, and `causal` is aligned at the lower right. Throws, and appends
  /// nothing, if they do not fit the query or what it holds.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const AttentionOptions& options = {});

  /// The number of positions that it holds.
  Index length() const { return keys_.defined() ? length_ : 0; }

  /// What it holds, which later calls do not change; `Tensor{}` in a new cache. A
  /// MultiheadAttention's are [N, heads, length, width / heads].
  Tensor keys() const;
  Tensor values() const;

  /// Keeps the first `length` positions; 0 makes it a new cache. Throws if it has fewer.
  void truncate(Index length);

 private:
  Tensor keys_;  // with room for more positions, and perhaps wider than `dtype_`
  Tensor values_;
  Index length_ = 0;
  DType dtype_ = DType::f32;
};

/// The settings of a MultiheadAttention.
struct MultiheadAttentionOptions {
  bool causal = false;
  double dropout = 0;  ///< In training only.
  bool bias = true;
  std::optional<CausalAlignment> alignment{};  ///< As in AttentionOptions.
  /// Rotary positions for each head's queries and keys: `.rotary = RotaryOptions{}`.
  std::optional<RotaryOptions> rotary{};
};

/// What one call of an attention layer can take beside its sequences. The keys include a cache's.
struct AttentionInputs {
  /// As in AttentionOptions; it broadcasts to [N, heads, queries, keys]. One of 3 axes is [N *
  /// heads, queries, keys], as in PyTorch, or [1, queries, keys].
  Tensor mask{};
  /// [N, keys]. A boolean one is true at the keys to ignore; a floating one is added to the scores.
  Tensor key_padding_mask{};
  bool causal = false;  ///< Causal in this call, even if the layer is not.
  KeyValueCache* cache = nullptr;
  /// For a rotary layer, i64 [length] or [N, length]. By default they follow those in the cache.
  Tensor positions{};
};

/// Attention over sequences [N, length, width], with the weights of PyTorch's layer of that name.
class MultiheadAttention : public Layer {
 public:
  /// Throws unless the heads divide the width.
  MultiheadAttention(Index width, Index heads, const MultiheadAttentionOptions& options = {});

  /// Self-attention.
  Tensor forward(const Tensor& x) const override { return attend(x, x, x); }

  /// `mask` is as in AttentionInputs. One of [heads, queries, keys] also broadcasts, so one for
  /// each example must be [N, 1, queries, keys].
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& mask = {}) const;

  using Layer::operator();
  /// Self-attention with masks, positions or a cache, to which x's keys and values are appended.
  Tensor operator()(const Tensor& x, const AttentionInputs& inputs) const;

  /// Cross-attention from x to `memory` [N, any length, width]. An empty cache is filled with the
  /// memory's keys and values, and a filled one stands for them.
  Tensor attend_to(const Tensor& x, const Tensor& memory, const AttentionInputs& inputs = {}) const;

  void visit(Visitor& visitor) override;

  Parameter in_proj_weight;  ///< [3 * width, width]: for queries, keys and values.
  Parameter in_proj_bias;
  Linear out_proj;

 private:
  AttentionOptions checked_options(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttentionInputs& inputs, Index earlier_keys) const;
  Tensor project(const Tensor& x, Index part) const;
  Tensor self_attention(const Tensor& x, const AttentionInputs& inputs) const;
  Tensor cross_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                         const AttentionInputs& inputs) const;

  Index heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace tare
