#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

/// One panel of columns of c = a b, or of c += a b. Each `_row` and `_column` is a stride.
struct PanelProduct {
  Index rows;
  Index depth;
  const float* a;
  Index a_row;
  Index a_column;
  const float* b;
  Index b_row;
  float* c;
  Index c_row;
  bool accumulate;
};

inline constexpr Index widest_panel = 32;

struct ProductLoops {
  Index panel;
  void (*multiply)(const PanelProduct&);
};

}  // namespace tare::raw
