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

// Calls `body(channel, x, dy, result, run, activation)` with pointers to the start of each run.
template <class W, class Body>
void for_each_run(const Block<W>& block, const Body& body) {
  const auto walk = [&]<bool by_position>(std::bool_constant<by_position>) {
    with_types(block, [&]<class T>(T, auto act) {
      for (Index c = 0; c < block.channels; ++c) {
        const Index start = c * block.stride;
        body(c, static_cast<const T*>(block.x) + start, static_cast<const T*>(block.dy) + start,
             static_cast<T*>(block.result) + start, Run<W, by_position>{block, c}, act);
      }
    });
  };
  block.gamma.values != nullptr ? walk(std::true_type{}) : walk(std::false_type{});
}

template <class W, bool centred>
[[gnu::flatten]] void moments(const Block<W>& block) {
  const Index length = block.positions;
  with_storage(block, [&]<class T>(T) {
    for (Index c = 0; c < block.channels; ++c) {
      const T* const x = static_cast<const T*>(block.x) + c * block.stride;
      const Deviation<W> deviation{Vec<W>(centred ? block.coefficients.centre[c] : W{0})};
      const auto add = [&](Sums<W>& sums, Index i, auto extent) {
        const Wide<W> value = centred ? deviation(x + i, extent) : load_wide(x + i, extent);
        sums.add(value, value);
      };
      Sums<W> even;  // two, to hide the latency of an addition
      Sums<W> odd;
      Index done = 0;
      for (; done + 2 * lanes<W> <= length; done += 2 * lanes<W>) {
        prefetch(x, done + ahead);
        add(even, done, Whole{});
        add(odd, done + lanes<W>, Whole{});
      }
      for_each_vector<W>(length - done, [&](Index i, auto extent) { add(even, done + i, extent); });
      block.first[c] += (even.first + odd.first).sum();
      block.second[c] += (even.second + odd.second).sum();
    }
  });
}

template <class W>
[[gnu::flatten]] void normalize(const Block<W>& block) {
  for_each_run(block, [&](Index, auto* x, auto*, auto* y, const auto& run, const auto& act) {
    for_each_vector<W>(block.positions, [&](Index i, auto extent) {
      prefetch(y, i + ahead);
      store(y + i, act(run.at(i, extent).z(load(x + i, extent))), extent);
    });
  });
}

template <class W>
[[gnu::flatten]] void gradient_sums(const Block<W>& block) {
  for_each_run(block, [&]<bool by_position>(Index c, auto* x, auto* dy, auto*,
                                            const Run<W, by_position>& run, const auto& act) {
    const Deviation<W> deviation{run.shared.centre};
    Sums<W> sums;
    for_each_vector<W>(block.positions, [&](Index i, auto extent) {
      prefetch(x, i + ahead);
      prefetch(dy, i + ahead);

      const auto f = run.at(i, extent);
      sums.add(by_position ? widen(upstream(x + i, dy + i, extent, f, act) * f.gamma)
                           : wide_upstream(x + i, dy + i, extent, f, act),
               deviation(x + i, extent));
    });
    block.first[c] += sums.first.sum();
    block.second[c] += sums.second.sum();
  });
}

template <class W>
[[gnu::flatten]] void input_gradient(const Block<W>& block) {
  const bool constant = block.statistics_are_constant;
  for_each_run(block, [&, constant](Index, auto* x, auto* dy, auto* dx, const auto& run,
                                    const auto& act) {
    for_each_vector<W>(block.positions, [&](Index i, auto extent) {
      const auto f = run.at(i, extent);
      prefetch(dx, i + ahead);
      store(dx + i, f.dx(load(x + i, extent), upstream(x + i, dy + i, extent, f, act), constant),
            extent);
    });
  });
}

// A few rows at a time are summed in the work type, and those sums in f64.
template <class W>
[[gnu::flatten]] void position_sums(const Block<W>& given) {
  constexpr Index band = 16;
  const Block<W> block = given;  // a copy that stores cannot alias
  with_types(block, [&]<class T>(T, auto act) {
    for (Index top = 0; top < block.channels; top += band) {
      const Index bottom = top + band < block.channels ? top + band : block.channels;
      for_each_vector<W>(block.positions, [&](Index i, auto extent) {
        Vec<W> dbeta(W{0});
        Vec<W> dgamma(W{0});
        for (Index c = top; c < bottom; ++c) {
          const auto f = Run<W, true>{block, c}.at(i, extent);
          const T* const x = static_cast<const T*>(block.x) + c * block.stride + i;
          const Vec<W> d =
              upstream(x, static_cast<const T*>(block.dy) + c * block.stride + i, extent, f, act);
          dbeta = dbeta + d;
          dgamma = fma(d, f.xhat(load(x, extent)), dgamma);
        }
        widen(dbeta).add_to(block.first + i);
        widen(dgamma).add_to(block.second + i);
      });
    }
  });
}

template <class W>
constexpr kernels::NormLoops<W> run_loops{moments<W, false>, moments<W, true>,  normalize<W>,
                                          gradient_sums<W>,  input_gradient<W>, position_sums<W>};

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::RunLoops&
tare::compiled_loops<tare::kernels::RunLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::RunLoops table{simd::run_loops<float>, simd::run_loops<double>};
  return table;
}
