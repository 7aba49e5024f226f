#pragma once

#include <optional>
#include <tare/layers.hpp>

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

/// The settings of a MultiheadAttention.
struct MultiheadAttentionOptions {
  bool causal = false;
  double dropout = 0;  ///< In training only.
  bool bias = true;
  std::optional<CausalAlignment> alignment{};  ///< As in AttentionOptions.
};

/// Attention over sequences [N, length, width], with the weights of PyTorch's layer of that name.
class MultiheadAttention : public Layer {
 public:
  /// Throws unless the heads divide the width.
  MultiheadAttention(Index width, Index heads, const MultiheadAttentionOptions& options = {});

  /// Self-attention.
  Tensor forward(const Tensor& x) const override { return attend(x, x, x); }

  /// `mask` is as in AttentionOptions, and broadcasts to [N, heads, queries, keys].
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& mask = {}) const;

  void visit(Visitor& visitor) override;

  Parameter in_proj_weight;  ///< [3 * width, width]: for queries, keys and values.
  Parameter in_proj_bias;
  Linear out_proj;

 private:
  Index heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace tare
