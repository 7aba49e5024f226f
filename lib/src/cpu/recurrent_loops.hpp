#pragma once

#include "product_loops.hpp"

namespace tare::raw {

/// One step of some sequences, with a row for each. The symbols are those of docs/recurrent.md.
template <class W>
struct CellStep {
  Index rows = 0;
  Index width = 0;
  bool is_relu = false;
  bool reset_after = true;

  MatrixView<W> gates{};  ///< The input's projection a, which becomes the gates' values.

  /// What else the backward pass needs. An LSTM keeps the cell state that it was given, and the
  /// tanh of the new one. A GRU keeps u_n, or r * h if the reset comes first.
  MatrixView<W> kept{};

  MatrixView<W> u{};  ///< The state's projection, or its gradient.
  MatrixView<W> h{};  ///< These two are updated in place, and so are their gradients.
  MatrixView<W> c{};
  MatrixView<W> y{};  ///< The output, or its gradient.

  /// An LSTM's cell state as its tanh sees it, or the gradient of that. In a GRU's backward pass,
  /// the gradient of r, or of r * h.
  MatrixView<W> inner{};

  // For the backward pass alone. `da` may be `u`.
  MatrixView<W> da{};
  MatrixView<W> h_before{};
};

/// A layer norm of each row: y = xhat * weight + bias. The bias may be null.
template <class W>
struct CellNorm {
  Index rows;
  Index width;
  MatrixView<W> xhat;
  MatrixView<W> rstd;
  const W* weight;
  const W* bias;
  double eps;
};

template <class W>
struct CellLoops {
  using Phase = void (*)(const CellStep<W>&);
  struct Phases {
    Phase forward;
    Phase backward;
  };

  // A norm or a product may stand between a cell's two phases.
  Phases rnn;
  Phases gru_gates;
  Phases gru_output;
  Phases lstm_gates;
  Phases lstm_output;

  /// x may be `xhat`.
  void (*normalize)(const CellNorm<W>&, MatrixView<W> x, MatrixView<W> y);

  /// Turns dy into dx.
  void (*normalize_backward)(const CellNorm<W>&, MatrixView<W> d);

  /// Adds the sums down the columns of x, times `factor` if that is given, to `totals`, which has
  /// room for whole vectors.
  void (*add_column_sums)(MatrixView<W> x, MatrixView<W> factor, Index rows, Index columns,
                          double* totals);
};

}  // namespace tare::raw
