// What the attention op shares with the cache and the layer.
#pragma once

#include <array>
#include <tare/attention.hpp>

namespace tare {

/// Query, key and value as the op computes with them. Throws if they do not fit each other.
std::array<Tensor, 3> attention_operands(const Tensor& query, const Tensor& key,
                                         const Tensor& value);

/// `heads` is that of raw::AttentionSettings: it lets a layer pass its projections as they are.
Tensor fused_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options, Index heads);

/// Attention over the first `count` positions of the keys and values, which no tape records.
Array attention_over_first(Index count, const Array& query, const Array& keys, const Array& values,
                           const AttentionOptions& options);

}  // namespace tare
