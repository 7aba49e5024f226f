#pragma once

#include "product_loops.hpp"

namespace tare::raw {

/// The scores of some queries for some keys. Its rows have room for whole vectors.
template <class W>
struct ScoreTile {
  Index rows;
  Index columns;
  Index diagonal;  ///< Row i sees no column past i + diagonal.
  MatrixView<W> scores;

  // At most one is given. A column stride is 0 or 1.
  MatrixView<const bool> allowed;
  MatrixView<const W> bias;

  /// For dropout, one for each visible score. A weight is dropped if its number is below `dropout`.
  MatrixView<const float> numbers;
  double dropout;

  [[gnu::always_inline]] Index visible(Index row) const {
    const Index count = row + diagonal + 1;
    return count < 0 ? 0 : count < columns ? count : columns;
  }
};

/// What a softmax needs of a whole row: weight = exp(score - largest) / total.
template <class W>
struct RowStatistics {
  W largest;
  W total;
};

template <class W>
struct AttentionLoops {
  /// Whether the mask hides the whole tile. It reads no scores.
  bool (*is_masked)(const ScoreTile<W>&);

  /// Adds the tile to the statistics, rescales `width` columns of y to their new largest scores,
  /// and turns the scores into weights that are not yet divided by the total.
  void (*weigh)(const ScoreTile<W>&, RowStatistics<W>*, MatrixView<W> y, Index width);

  /// Divides each row of y by its total, unless that is 0.
  void (*normalize)(MatrixView<W> y, const RowStatistics<W>*, Index rows, Index width);

  /// Turns the scores into weights, and the weights' gradients, which are laid out as the scores,
  /// into the scores' gradients. `centres` holds dy · y for each row.
  void (*differentiate)(const ScoreTile<W>&, const RowStatistics<W>*, const W* centres,
                        W* gradients);

  /// to = factor * from, and to += from.
  void (*scale)(MatrixView<const W> from, MatrixView<W> to, Index rows, Index columns, W factor);
  void (*add)(MatrixView<const W> from, MatrixView<W> to, Index rows, Index columns);

  /// The dot product of each row of a with that of b.
  void (*row_products)(MatrixView<const W> a, MatrixView<const W> b, Index rows, Index columns,
                       W* to);
};

}  // namespace tare::raw
