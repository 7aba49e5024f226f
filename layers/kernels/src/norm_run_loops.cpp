// Statistics along contiguous runs: the channels of NCHW, and the rows of layer and RMS norm.
#include "norm_formulas.hpp"

namespace tare::simd {
namespace {

// Each loop prefetches this many elements ahead in the buffers that it is the first to touch, which
// also carries it over into the next tile.
constexpr Index ahead = 512;

// The formula of one run, whose gamma and beta may go by position.
template <class W, bool by_position>
struct Run {
  Formula<Vec<W>> shared;
  kernels::ByPosition<W> gamma;
  kernels::ByPosition<W> beta;

  Run(const Block<W>& block, Index channel)
      : shared{Formula<Vec<W>>::from(block.coefficients,
                                     [=](const W* values) { return Vec<W>(values[channel]); })},
        gamma{block.gamma},
        beta{block.beta} {}

  template <class Extent>
  Formula<Vec<W>> at(Index i, Extent extent) const {
    const auto at_position = [&](const kernels::ByPosition<W>& p) {
      return load(p.values + (i & p.mask), extent);
    };
    return {shared.centre,
            shared.rstd,
            shared.offset,
            by_position ? at_position(gamma) : shared.gamma,
            by_position ? at_position(beta) : shared.beta,
            shared.mean_g,
            shared.mean_gx};
  }
};

// Calls `body(block, channel, x, dy, run, activation)` with pointers to the start of each run.
template <class W, class Body>
void for_each_run(const Block<W>& given, const Body& body) {
  const auto walk = [body]<class T, bool by_position>(const Block<W>& block, T, auto act,
                                                      std::bool_constant<by_position>) {
    for (Index c = 0; c < block.channels; ++c) {
      const Index start = c * block.stride;
      body(block, c, static_cast<const T*>(block.x) + start,
           static_cast<const T*>(block.dy) + start, Run<W, by_position>{block, c}, act);
    }
  };
  given.gamma.values != nullptr ? with_types(given, walk, std::true_type{})
                                : with_types(given, walk, std::false_type{});
}

// Calls `add(sums, i, extent)` for each vector from `begin` to `end`, with the two sums in turn.
template <class W, class AnySums, class Prefetch, class Add>
void add_in_turn(AnySums& even, AnySums& odd, Index begin, Index end, const Prefetch& prefetch_at,
                 const Add& add) {
  for (; begin + 2 * lanes<W> <= end; begin += 2 * lanes<W>) {
    prefetch_at(begin + ahead);
    if (sizeof(Vec<W>) == 64) prefetch_at(begin + lanes<W> + ahead);
    add(even, begin, Whole{});
    add(odd, begin + lanes<W>, Whole{});
  }
  if (begin + lanes<W> <= end) {
    add(even, begin, Whole{});
    begin += lanes<W>;
  }
  if (begin < end) add(odd, begin, Tail{end - begin});
  prefetch_at(end - 1 + ahead);
}

// Adds to a channel's two sums what `add` finds in its run. If that is little work, a second pair
// of sums hides the latency of an addition.
template <bool is_short, bool is_light, class W, class Prefetch, class Add>
void sum_run(const Block<W>& block, Index channel, const Prefetch& prefetch_at, const Add& add) {
  const Index length = block.positions;
  Sums<W> sums;
  if constexpr (is_short) {
    constexpr Index piece = kernels::short_sum * lanes<W>;
    for (Index begin = 0; begin < length; begin += piece) {
      ShortSums even;
      ShortSums odd;
      add_in_turn<W>(even, odd, begin, begin + piece < length ? begin + piece : length, prefetch_at,
                     add);
      ShortSums{even.first + odd.first, even.second + odd.second}.add_to(sums);
    }
  } else {
    Sums<W> odd;
    add_in_turn<W>(sums, is_light ? odd : sums, 0, length, prefetch_at, add);
    if (is_light) sums = {sums.first + odd.first, sums.second + odd.second};
  }
  block.first[channel] += sums.first.sum();
  block.second[channel] += sums.second.sum();
}

template <class W, bool centred>
void moments(const Block<W>& given) {
  with_storage(given, []<class T>(const Block<W>& block, T) {
    for (Index c = 0; c < block.channels; ++c) {
      const T* const x = static_cast<const T*>(block.x) + c * block.stride;
      const Deviation<W> deviation{Vec<W>(centred ? block.coefficients.centre[c] : W{0})};
      const auto add = [&](auto& sums, Index i, auto extent) {
        add_moments<centred>(sums, x + i, extent, deviation);
      };
      const auto prefetch_at = [&](Index i) { prefetch(x, i); };
      sum_run<takes_short_sums<T> && !centred, true>(block, c, prefetch_at, add);
    }
  });
}

template <class W>
void normalize(const Block<W>& given) {
  for_each_run(given, []<class T>(const Block<W>& block, Index c, const T* x, const T*,
                                  const auto& run, const auto& act) {
    T* const y = static_cast<T*>(block.result) + c * block.stride;
    cover_with_vectors<W>(block.positions, !block.in_place, [&](Index i, auto extent) {
      prefetch(y, i + ahead);
      store(y + i, act(run.at(i, extent).z(load(x + i, extent))), extent);
    });
  });
}

template <class W>
void gradient_sums(const Block<W>& given) {
  const auto sum = []<class T, bool by_position, class Act>(
                       const Block<W>& block, Index c, const T* x, const T* dy,
                       const Run<W, by_position>& run, const Act& act) {
    const Deviation<W> deviation{run.shared.centre};
    const auto add = [&](auto& sums, Index i, auto extent) {
      add_gradient_terms<by_position>(sums, block, x + i, dy + i, extent, run.at(i, extent),
                                      deviation, act);
    };
    const auto prefetch_at = [&](Index i) {
      prefetch(x, i);
      prefetch(dy, i);
    };
    sum_run<takes_short_sums<T>, std::is_same_v<Act, Linear>>(block, c, prefetch_at, add);
  };
  for_each_run(given, sum);
}

template <class W>
void add_product(kernels::PositionSums<W> sums, Index i, Vec<W> a, Vec<W> b) {
  if (sums.recent != nullptr) [[likely]]
    return store_lanes(sums.recent + i, fma(a, b, load(sums.recent + i)));
  if (sums.totals != nullptr) widen(a * b).add_to(sums.totals + i);
}

template <class W>
void move_to_totals(kernels::PositionSums<W> sums, Index length) {
  if (sums.recent == nullptr) return;
  for (Index i = 0; i < length; i += lanes<W>) {
    load_wide(sums.recent + i, Whole{}).add_to(sums.totals + i);
    store_lanes(sums.recent + i, Vec<W>(W{0}));
  }
}

template <class W>
void input_gradient(const Block<W>& given) {
  for_each_run(
      given, []<class T, bool by_position>(const Block<W>& block, Index c, const T* x, const T* dy,
                                           const Run<W, by_position>& run, const auto& act) {
        T* const dx = static_cast<T*>(block.result);
        const Index start = c * block.stride;
        cover_with_vectors<W>(
            block.positions, !by_position && !block.in_place, [&](Index i, auto extent) {
              const auto f = run.at(i, extent);
              const Vec<W> value = load(x + i, extent);
              const Vec<W> d = upstream(x + i, dy + i, extent, f, act);
              const Vec<W> result = f.dx(value, d, !by_position && block.statistics_are_constant);
              if constexpr (by_position) {
                add_product(block.dbeta, i, d, Vec<W>(W{1}));
                add_product(block.dgamma, i, d, f.xhat(value));
                if (dx == nullptr) return;
              }
              prefetch(dx, start + i + ahead);
              store(dx + start + i, result, extent);
            });
        constexpr Index recent_rows = 16;
        if (by_position && (block.first_row + c + 1) % recent_rows == 0) {
          move_to_totals(block.dbeta, block.positions);
          move_to_totals(block.dgamma, block.positions);
        }
      });
}

template <class W>
constexpr kernels::NormLoops<W> run_loops{moments<W, false>, moments<W, true>, normalize<W>,
                                          gradient_sums<W>, input_gradient<W>};

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::RunLoops&
tare::compiled_loops<tare::kernels::RunLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::RunLoops table{simd::run_loops<float>, simd::run_loops<double>};
  return table;
}
