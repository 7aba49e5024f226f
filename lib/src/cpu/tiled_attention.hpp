// Attention over tiles of the scores, which are never all stored. W is float or double.
#pragma once

#include <span>

#include "attention_loops.hpp"
#include "lib/random.hpp"

namespace tare::raw {

/// One matrix for each head. Several heads may share one.
template <class T>
struct HeadMatrices {
  MatrixView<T> first{};  ///< With no data if the operand is absent.
  std::span<const Index> offsets{};
  bool is_shared = false;

  MatrixView<T> operator[](Index head) const {
    if (first.data == nullptr) return {};
    return {first.data + offsets[static_cast<std::size_t>(head)], first.row, first.column};
  }
};

/// `heads` counts the matrices of y, over all its leading axes. No size is 0 but `keys` or `width`.
template <class W>
struct TiledAttention {
  Index heads;
  Index queries;
  Index keys;
  Index width;
  Index value_width;
  HeadMatrices<const W> query;
  HeadMatrices<const W> key;
  HeadMatrices<const W> value;
  HeadMatrices<const bool> allowed;
  HeadMatrices<const W> bias;
  W scale;
  Index diagonal;  ///< Query i sees no key past i + diagonal.
  double dropout;
  RandomStream stream;
  std::span<const Index> stream_offsets;  ///< Of each head's first weight.
};

/// Any may be absent. That of the bias must hold zeros, and have `bias_size` elements.
template <class W>
struct AttentionGradients {
  HeadMatrices<W> query;
  HeadMatrices<W> key;
  HeadMatrices<W> value;
  HeadMatrices<W> bias;
  Index bias_size;
};

/// Writes y, and the statistics of each query of each head.
template <class W>
void attend_in_tiles(const TiledAttention<W>& a, const HeadMatrices<W>& y,
                     RowStatistics<W>* statistics);

template <class W>
void attend_backward_in_tiles(const TiledAttention<W>& a, const HeadMatrices<const W>& y,
                              const RowStatistics<W>* statistics, const HeadMatrices<const W>& dy,
                              const AttentionGradients<W>& gradients);

}  // namespace tare::raw
