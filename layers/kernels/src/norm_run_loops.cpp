// Statistics along contiguous runs: the channels of NCHW, and the rows of layer and RMS norm.
#include "norm_formulas.hpp"

namespace tare::simd {
namespace {

// The formula of one run, whose gamma and beta may go by position.
template <class W, bool by_position>
struct Run {
  Index start;
  Formula<Vec<W>> shared;
  kernels::ByPosition<W> gamma;
  kernels::ByPosition<W> beta;

  Run(const Block<W>& block, Index channel)
      : start{block.start + channel * block.stride},
        shared{Formula<Vec<W>>::from(block.coefficients,
                                     [=](const W* values) { return Vec<W>(values[channel]); })},
        gamma{block.gamma},
        beta{block.beta} {}

  template <class Extent>
  Formula<Vec<W>> at(Index position, Extent extent) const {
    const auto at_position = [&](const kernels::ByPosition<W>& p) {
      return load(p.values + (position & p.mask), extent);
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

// Calls `body(block, buffers, channel, run, activation)` for each run.
template <class W, class Body>
void for_each_run(const Block<W>& given, const Body& body) {
  const auto walk = [body]<bool by_position>(const Block<W>& block, const auto& in, auto act,
                                             std::bool_constant<by_position>) {
    for (Index c = 0; c < block.channels; ++c)
      body(block, in, c, Run<W, by_position>{block, c}, act);
  };
  given.gamma.values != nullptr ? with_types(given, walk, std::true_type{})
                                : with_types(given, walk, std::false_type{});
}

// Calls `add(sums, position, extent)` for each vector from `begin` to `end`. If that is little
// work, a second pair of sums hides the latency of an addition.
template <bool is_light, class W, class AnySums, class Add>
void add_up(AnySums& sums, Index begin, Index end, const Add& add) {
  if (is_light && end - begin >= 8 * lanes<W>) {
    AnySums odd;
    for (; begin + 2 * lanes<W> <= end; begin += 2 * lanes<W>) {
      add(sums, begin, Whole{});
      add(odd, begin + lanes<W>, Whole{});
    }
    sums = {sums.first + odd.first, sums.second + odd.second};
  }
  for (; begin + lanes<W> <= end; begin += lanes<W>) add(sums, begin, Whole{});
  if (begin < end) add(sums, begin, Tail{end - begin});
}

// Adds to a channel's two sums what `add` finds in its run.
template <bool is_short, bool is_light, class W, class Add>
void sum_run(const Block<W>& block, Index channel, const Add& add) {
  const Index length = block.positions;
  Sums<W> sums;
  if constexpr (is_short) {
    constexpr Index piece = kernels::short_sum * lanes<W>;
    for (Index begin = 0; begin < length; begin += piece) {
      ShortSums recent;
      add_up<is_light, W>(recent, begin, begin + piece < length ? begin + piece : length, add);
      recent.add_to(sums);
    }
  } else {
    add_up<is_light, W>(sums, 0, length, add);
  }
  add_lanes(sums.first.halved(), sums.second.halved(), block.first[channel], block.second[channel]);
}

template <class W, bool centred>
void moments(const Block<W>& given) {
  const auto walk = []<class T>(const Block<W>& block, const Typed<T>& in, auto adds) {
    for (Index c = 0; c < block.channels; ++c) {
      const Deviation<W> deviation{Vec<W>(centred ? block.coefficients.centre[c] : W{0})};
      const auto add = [&, start = block.start + c * block.stride](auto& sums, Index position,
                                                                   auto extent) {
        const Index i = start + position;
        in.prefetch_for(i);
        if constexpr (adds) {
          store(const_cast<T*>(in.x) + i,
                load(in.addends[0] + i, extent) + load(in.addends[1] + i, extent), extent);
        }
        add_moments<centred>(sums, in.x + i, extent, deviation);
      };
      sum_run<takes_short_sums<T> && !centred, true>(block, c, add);
    }
  };
  if constexpr (!centred) {
    if (given.buffers.addends[0] != nullptr) return with_storage(given, walk, std::true_type{});
  }
  with_storage(given, walk, std::false_type{});
}

template <class W>
void normalize(const Block<W>& given) {
  for_each_run(given, []<bool by_position>(const Block<W>& block, const auto& in, Index,
                                           const Run<W, by_position>& run, const auto& act) {
    cover_with_vectors<W>(block.positions, !block.in_place, [&](Index position, auto extent) {
      const Index i = run.start + position;
      in.prefetch_for(i);
      store(in.result + i,
            act(before_activation<by_position>(in, i, extent, run.at(position, extent))), extent);
    });
  });
}

template <class W>
void gradient_sums(const Block<W>& given) {
  for_each_run(given, []<class T, bool by_position, class Act>(
                          const Block<W>& block, const Typed<T>& in, Index c,
                          const Run<W, by_position>& run, const Act& act) {
    const Deviation<W> deviation{run.shared.centre};
    const auto add = [&](auto& sums, Index position, auto extent) {
      const Index i = run.start + position;
      in.prefetch_for(i);
      add_gradient_terms<by_position>(sums, in, i, extent, run.at(position, extent), deviation,
                                      act);
    };
    sum_run<takes_short_sums<T>, std::is_same_v<Act, Linear>>(block, c, add);
  });
}

template <class W>
void input_gradient(const Block<W>& given) {
  for_each_run(given, []<bool by_position>(const Block<W>& block, const auto& in, Index,
                                           const Run<W, by_position>& run, const auto& act) {
    const bool may_repeat = !by_position && !block.in_place;
    cover_with_vectors<W>(block.positions, may_repeat, [&](Index position, auto extent) {
      const Index i = run.start + position;
      in.prefetch_for(i);
      const auto f = run.at(position, extent);
      const Vec<W> x = load(in.x + i, extent);
      const Vec<W> d = upstream<by_position>(in, i, extent, f, act);
      Vec<W> dx = f.dx(x, d, !by_position && block.statistics_are_constant);
      if constexpr (by_position) {
        if (W* const sums = block.dbeta) store_lanes(sums + position, d + load(sums + position));
        if (W* const sums = block.dgamma)
          store_lanes(sums + position, fma(d, f.xhat(x), load(sums + position)));
        if (in.result == nullptr) return;
        if (in.dsum != nullptr) dx += load(in.dsum + i, extent);
      }
      store(in.result + i, dx, extent);
    });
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
