#include "index_loops.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "blocks.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

bool is_in_range(Index index, Index size) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size);
}

// Integers are added without a sign, so that they wrap around.
template <class Body>
void with_sum_type(DType dtype, const Body& body) {
  if (dtype == DType::i64) return body(std::uint64_t{});
  dtype == DType::f64 ? body(double{}) : body(float{});
}

// Calls `move(offset in x, offset in y)` for each pick in a range of the rows or lines of x.
template <bool backwards, class Move>
void for_each_pick(const Picks& picks, bool by_rows, Index begin, Index end, const Move& move) {
  const Index count = picks.count;
  const Index inner = picks.lines.inner;
  const Index size = by_rows ? picks.lines.length : inner;
  for_each_block(begin, end, size, [&](Index block, Index first, Index last) {
    const Index in_x = block * picks.lines.pitch;
    const Index in_y = block * count * inner;
    const Index* const indices = picks.indices + (by_rows ? 0 : in_y);
    const auto each_row = [&](const auto& body) {
      for (Index step = 0; step < count; ++step) body(backwards ? count - 1 - step : step);
    };
    if (inner == 1 && last - first == size)
      return each_row([&](Index j) { move(in_x + indices[j], in_y + j); });
    each_row([&](Index j) {
      if (!by_rows) {
        for (Index k = first; k < last; ++k)
          move(in_x + indices[j * inner + k] * inner + k, in_y + j * inner + k);
      } else if (is_in_range(indices[j] - first, last - first)) {
        const Index row = in_x + indices[j] * inner;
        for (Index k = 0; k < inner; ++k) move(row + k, in_y + j * inner + k);
      }
    });
  });
}

}  // namespace

// An index is outside if it, or its distance from the last place, has the sign bit.
bool are_in_range(const Index* indices, Index count, Index size) {
  std::uint64_t bits = 0;
  for (Index i = 0; i < count; ++i) {
    const auto index = static_cast<std::uint64_t>(indices[i]);
    bits |= index | (static_cast<std::uint64_t>(size) - 1 - index);
  }
  return bits >> 63U == 0;
}

Index find_out_of_range(const Index* indices, Index count, Index size,
                        std::optional<Index> allowed) {
  return std::find_if(indices, indices + count,
                      [=](Index index) { return !is_in_range(index, size) && index != allowed; }) -
         indices;
}

void add_to_negative(const Index* indices, Index count, Index size, Index* wrapped) {
  for (Index i = 0; i < count; ++i) wrapped[i] = indices[i] + (indices[i] < 0 ? size : 0);
}

void find_extremes(bool largest, DType dtype, const void* x, Index rows, Index length,
                   Index* places) {
  with_element(dtype, [&]<class T>(T) {
    for (Index i = 0; i < rows; ++i) {
      const T* const values = static_cast<const T*>(x) + i * length;
      Index place = 0;
      T best = values[0];
      for (Index j = 1; j < length; ++j) {
        if (largest ? values[j] <= best : values[j] >= best) continue;
        if (std::isnan(static_cast<double>(best))) break;
        best = values[place = j];
      }
      places[i] = place;
    }
  });
}

bool gather_elements(const Picks& picks, Index begin, Index end, const void* x, void* y) {
  bool is_sound = true;
  with_bits(picks.dtype, [&]<class T>(T) {
    for_each_block(begin, end, picks.count, [&](Index block, Index first, Index last) {
      const Index size = picks.lines.length;
      const Index inner = picks.lines.inner;
      const T* const from = static_cast<const T*>(x) + block * picks.lines.pitch;
      const Index* const indices = picks.indices + block * picks.count * inner;
      T* const to = static_cast<T*>(y) + block * picks.count * inner;
      const auto copy = [&](Index at, Index stride, Index column) {
        if (!is_in_range(indices[at], size)) return is_sound = false;
        to[at] = from[indices[at] * stride + column];
        return true;
      };
      if (inner == 1) {
#pragma GCC unroll 4
        for (Index j = first; j < last; ++j) {
          if (!copy(j, 1, 0)) return;
        }
        return;
      }
      for (Index j = first; j < last; ++j) {
        for (Index k = 0; k < inner; ++k) {
          if (!copy(j * inner + k, inner, k)) return;
        }
      }
    });
  });
  return is_sound;
}

void select_rows(const Picks& picks, Index begin, Index end, const void* x, void* y) {
  with_bits(picks.dtype, [&]<class T>(T) {
    for_each_block(begin, end, picks.count, [&](Index block, Index first, Index last) {
      const Index inner = picks.lines.inner;
      const Index* const indices = picks.indices;
      const T* const from = static_cast<const T*>(x) + block * picks.lines.pitch;
      T* const to = static_cast<T*>(y) + block * picks.count * inner;
      if (inner == 1) {
#pragma GCC unroll 4
        for (Index j = first; j < last; ++j) to[j] = from[indices[j]];
        return;
      }
      constexpr Index ahead = 8;  // rows, whose places the CPU cannot guess
      for (Index j = first; j < last; ++j) {
        if (j + ahead < last) __builtin_prefetch(from + indices[j + ahead] * inner);
        std::copy_n(from + indices[j] * inner, inner, to + j * inner);
      }
    });
  });
}

void scatter_elements(const Picks& picks, Index begin, Index end, bool clears, const void* dy,
                      void* dx) {
  const Lines lines = picks.lines;
  const Index count = picks.count;
  const Index inner = lines.inner;
  with_sum_type(picks.dtype, [&]<class W>(W) {
    for_each_block(begin, end, inner, [&](Index block, Index first, Index last) {
      const Index* const indices = picks.indices + block * count * inner;
      const W* const from = static_cast<const W*>(dy) + block * count * inner;
      W* const to = static_cast<W*>(dx) + block * lines.pitch;
      if (clears && last - first == inner) {
        std::fill_n(to, lines.pitch, W{0});
      } else if (clears) {
        for (Index i = 0; i < lines.length; ++i)
          std::fill_n(to + i * inner + first, last - first, W{0});
      }
      if (inner == 1) {
#pragma GCC unroll 4
        for (Index j = 0; j < count; ++j) to[indices[j]] += from[j];
        return;
      }
      for (Index j = 0; j < count; ++j) {
        for (Index k = first; k < last; ++k)
          to[indices[j * inner + k] * inner + k] += from[j * inner + k];
      }
    });
  });
}

void scatter_rows(const Picks& picks, Index begin, Index end, bool clears, const void* dy,
                  void* dx) {
  const Index count = picks.count;
  const Index inner = picks.lines.inner;
  with_sum_type(picks.dtype, [&]<class W>(W) {
    for_each_block(begin, end, picks.lines.length, [&](Index block, Index first, Index last) {
      const W* const from = static_cast<const W*>(dy) + block * count * inner;
      W* const to = static_cast<W*>(dx) + block * picks.lines.pitch;
      if (clears) std::fill(to + first * inner, to + last * inner, W{0});
      for (Index j = 0; j < count; ++j) {
        const Index row = picks.indices[j];
        if (!is_in_range(row - first, last - first)) continue;
        if (inner == 1) {
          to[row] += from[j];
        } else {
          for (Index k = 0; k < inner; ++k) to[row * inner + k] += from[j * inner + k];
        }
      }
    });
  });
}

void put_picks(const Picks& picks, bool by_rows, Index begin, Index end, const void* y, void* x) {
  with_bits(picks.dtype, [&]<class T>(T) {
    const T* const from = static_cast<const T*>(y);
    T* const to = static_cast<T*>(x);
    for_each_pick<false>(picks, by_rows, begin, end, [=](Index i, Index j) { to[i] = from[j]; });
  });
}

void remove_picks(const Picks& picks, bool by_rows, Index begin, Index end, void* x, void* y) {
  with_bits(picks.dtype, [&]<class T>(T) {
    T* const from = static_cast<T*>(x);
    T* const to = static_cast<T*>(y);
    for_each_pick<true>(picks, by_rows, begin, end,
                        [=](Index i, Index j) { to[j] = std::exchange(from[i], T{0}); });
  });
}

}  // namespace tare::raw
