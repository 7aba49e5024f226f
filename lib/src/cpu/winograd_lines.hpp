// The matrices of Winograd's F(2, 3), applied to lines of vectors.
#pragma once

#include "lib/lanes.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

template <int count>
struct Line {
  Vec<float> at[count];
};

inline Line<4> times_bt(const Line<4>& x) {
  return {{x.at[0] - x.at[2], x.at[1] + x.at[2], x.at[2] - x.at[1], x.at[1] - x.at[3]}};
}
inline Line<4> times_g(const Line<3>& w) {
  const Vec<float> ends = w.at[0] + w.at[2];
  return {
      {w.at[0], (ends + w.at[1]) * Vec<float>(0.5F), (ends - w.at[1]) * Vec<float>(0.5F), w.at[2]}};
}
inline Line<2> times_at(const Line<4>& m) {
  return {{m.at[0] + m.at[1] + m.at[2], m.at[1] - m.at[2] - m.at[3]}};
}

// The transposes of the last two carry a gradient back to the weights.
inline Line<3> times_gt(const Line<4>& u) {
  const Vec<float> middle = (u.at[1] + u.at[2]) * Vec<float>(0.5F);
  return {{u.at[0] + middle, (u.at[1] - u.at[2]) * Vec<float>(0.5F), middle + u.at[3]}};
}
inline Line<4> times_a(const Line<2>& dy) {
  return {{dy.at[0], dy.at[0] + dy.at[1], dy.at[0] - dy.at[1], -dy.at[1]}};
}

// Applies a transform to a row, or with two axes to the rows of a square and then to its columns.
// Places count along rows.
template <int axes, int in, int out, class Read, class Write>
[[gnu::always_inline]] inline void along_axes(Line<out> (*transform)(const Line<in>&),
                                              const Read& read, const Write& write) {
  constexpr int height = axes == 2 ? in : 1;
  Line<out> rows[height];
#pragma GCC unroll 4
  for (int i = 0; i < height; ++i) {
    Line<in> row;
    for (int j = 0; j < in; ++j) row.at[j] = read(i * in + j);
    rows[i] = transform(row);
  }
#pragma GCC unroll 4
  for (int j = 0; j < out; ++j) {
    if constexpr (axes == 1) {
      write(j, rows[0].at[j]);
    } else {
      Line<in> column;
      for (int i = 0; i < in; ++i) column.at[i] = rows[i].at[j];
      const Line<out> result = transform(column);
      for (int i = 0; i < out; ++i) write(i * out + j, result.at[i]);
    }
  }
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
