// ONNX stacks a GRU's gates as z, r, n and an LSTM's as i, o, f, g.
#pragma once

#include "lib/recurrent.hpp"
#include "onnx/graph.hpp"

namespace tare::onnx {

/// For each row of an ONNX weight, the row of tare's; or else the other way.
inline Integers gate_rows(raw::RecurrentCell cell, Index hidden, bool to_onnx) {
  const Integers gates = cell == raw::RecurrentCell::gru    ? Integers{1, 0, 2}
                         : cell != raw::RecurrentCell::lstm ? Integers{0}
                         : to_onnx                          ? Integers{0, 3, 1, 2}
                                                            : Integers{0, 2, 3, 1};
  Integers rows;
  for (const Index gate : gates) {
    for (Index unit = 0; unit < hidden; ++unit) rows.push_back(gate * hidden + unit);
  }
  return rows;
}

}  // namespace tare::onnx
