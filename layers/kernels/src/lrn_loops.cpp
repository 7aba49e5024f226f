#include "lrn_loops.hpp"

#include <limits>

#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

using kernels::LrnBlock, kernels::Taps;

// Calls `body(offset in x, offset in the scratch, extent)` for each vector.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_place(const LrnBlock& block, const Body& body) {
  const Index rows = block.rows;
  const Index length = block.length;
  const Index pitch = block.pitch;
  for (Index row = 0; row < rows; ++row) {
    for_each_vector<Work<T>>(
        length, [&](Index i, auto extent) { body(row * length + i, row * pitch + i, extent); });
  }
}

// Whether every lane is at most `limit`, which NaN is not.
template <class V>
bool is_within(V v, double limit) {
  const auto holds = v <= splat<V>(limit);
#ifdef TARE_FOR_SCALAR
  return holds;
#else
  return all(holds);
#endif
}

template <class V>
bool is_finite(V v) {
  constexpr double largest = std::numeric_limits<Lane<V>>::max();
  return is_within(abs(v), largest);
}

// What a window sums: its elements, or their squares.
struct Elements {
  template <class V>
  static V of(V v) {
    return v;
  }
  template <class V>
  static V added(V total, V v) {
    return total + v;
  }
};

struct Squares {
  template <class V>
  static V of(V v) {
    return v * v;
  }
  template <class V>
  static V added(V total, V v) {
    return fma(v, v, total);
  }
};

// Calls `body` with a function that sums the window of the elements at an offset in the scratch.
// The usual size is unrolled.
template <class W, class Terms, class Body>
bool with_window_sum(const Taps taps, const void* first_window, const Body& body) {
  const W* const window = static_cast<const W*>(first_window);
  if (taps.period != 0) {
    W channels[kernels::longest_period + lanes<W>];
    for (Index i = 0; i < taps.period + lanes<W>; ++i)
      channels[i] = i < taps.period ? static_cast<W>(i) : channels[i - taps.period];
    // It is called for one vector after another, from the start of the row.
    return body([=, &channels, step = lanes<W> % taps.period, phase = Index{0}](
                    Index j, auto extent) mutable {
      const Vec<W> zero(W{0});
      const Vec<W> end(static_cast<W>(taps.period));
      Vec<W> channel = load(channels + phase) - Vec<W>(static_cast<W>(taps.before));
      phase += phase + step < taps.period ? step : step - taps.period;
      Vec<W> total = zero;
      for (Index k = 0; k < taps.count; ++k, channel = channel + Vec<W>(W{1}))
        total = Terms::added(
            total, select((channel >= zero) & (channel < end), load(window + j + k, extent), zero));
      return total;
    });
  }
  if (taps.count == 5 && taps.rows == 1) {
    return body([window, step = taps.step](Index j, auto extent) {
      const auto tap = [&](Index k) { return load(window + j + k * step, extent); };
      const auto pair = [&](Index k) { return Terms::added(Terms::of(tap(k)), tap(k + 1)); };
      return Terms::added(pair(0) + pair(2), tap(4));
    });
  }
  return body([window, taps](Index j, auto extent) {
    Vec<W> total(W{0});
    for (Index row = 0; row < taps.rows; ++row) {
      Vec<W> line(W{0});
      for (Index k = 0; k < taps.count; ++k)
        line = Terms::added(line, load(window + j + row * taps.row_step + k * taps.step, extent));
      total = total + line;
    }
    return total;
  });
}

// A power gives `gain` * s^-beta, in two stages.
//
// s^-3/4 from an estimate u of s^-1/4. With e = 1 - s u⁴, it is u³ (1 + 3/4 e + 21/32 e² + ...).
struct ThreeQuarters {
  using V = Vec<float>;
  static constexpr bool is_watched = false;  // it serves only a bias that keeps s away from 0
  float gain;

  static V start(V s) {
    const V root = estimate_rsqrt(s);
    return root * estimate_rsqrt(root);
  }

  V finish(V s, V u) const {
    const V square = u * u;
    const V cube = square * u;
    const V minus_e = fma(s * square, square, V(-1.F));
    return cube * fma(minus_e, fma(minus_e, V(21.F / 32 * gain), V(-0.75F * gain)), V(gain));
  }
};

template <class V>
struct AnyPower {
  static constexpr bool is_watched = true;
  V exponent;
  Lane<V> gain;

  [[gnu::noinline]] V start(V s) const { return exponent * log(s); }
  [[gnu::noinline]] V finish(V /*s*/, V logarithm) const { return exp(logarithm) * V(gain); }
};

// Calls `body(offset in x, offset in the scratch, extent, s, its power, a total)` for each vector.
// The chain from a window to its power is too long for the CPU to overlap with the next ones, so
// several vectors go through each stage together.
//
// The range is checked by totals, which take one addition each and keep a NaN: of the windows, of
// the powers, and of what `body` adds to its own, which must be finite.
template <class W, class WindowSum, class Power, class Body>
[[gnu::noinline, gnu::flatten]] bool for_each_power(const LrnBlock& given, WindowSum window_sum,
                                                    Power power, const Body body) {
  constexpr Index together = 4;
  const LrnBlock block = given;  // a copy that stores cannot alias
  const auto scale = splat<Vec<W>>(block.scale);
  const auto bias = splat<Vec<W>>(block.bias);
  const Vec<W> zero(W{0});
  Vec<W> all_squares = zero;
  Vec<W> all_powers = zero;
  Vec<W> all_results = zero;
  for (Index row = 0; row < block.rows; ++row) {
    const auto run = [&]<Index count>(std::integral_constant<Index, count>, Index first,
                                      auto extent) {
      const Index i = row * block.length + first;
      const Index j = row * block.pitch + first;
      Vec<W> s[count];
      Vec<W> powers[count];
      for (Index k = 0; k < count; ++k) {
        const Vec<W> squares = window_sum(j + k * lanes<W>, extent);
        all_squares = all_squares + squares;
        s[k] = pad(fma(squares, scale, bias), Vec<W>(W{1}), extent);
      }
      for (Index k = 0; k < count; ++k) powers[k] = power.start(s[k]);
      for (Index k = 0; k < count; ++k) powers[k] = power.finish(s[k], powers[k]);
      for (Index k = 0; k < count; ++k) {
        if constexpr (Power::is_watched) all_powers = all_powers + powers[k];
        body(i + k * lanes<W>, j + k * lanes<W>, extent, s[k], powers[k], all_results);
      }
    };
    Index done = 0;
    for (; done + together * lanes<W> <= block.length; done += together * lanes<W>)
      run(std::integral_constant<Index, together>{}, done, Whole{});
    for_each_vector<W>(block.length - done, [&](Index i, auto extent) {
      run(std::integral_constant<Index, 1>{}, done + i, extent);
    });
  }
  return is_within(all_squares, block.most_squares) &&
         is_within(all_powers, block.most_power * power.gain) && is_finite(all_results);
}

template <class W, class Body>
bool with_powers(const LrnBlock& block, const void* window, W gain, const Body& body) {
  return with_window_sum<W, Squares>(block.taps, window, [&](auto window_sum) {
    if constexpr (std::is_same_v<W, float>) {
      if (block.beta == 0.75 && block.most_power == __builtin_inf())
        return for_each_power<W>(block, window_sum, ThreeQuarters{gain}, body);
    }
    return for_each_power<W>(block, window_sum, AnyPower<Vec<W>>{splat<Vec<W>>(-block.beta), gain},
                             body);
  });
}

[[gnu::flatten]] void copy(const LrnBlock& block, const void* x, void* scratch) {
  with_floating(block.dtype, [&]<class T>(T) {
    for_each_place<T>(block, [=](Index i, Index j, auto extent) {
      store(static_cast<Work<T>*>(scratch) + j, load(static_cast<const T*>(x) + i, extent), extent);
    });
  });
}

// The two loops with the most arithmetic have time to prefetch for all the others.
[[gnu::flatten]] bool normalize(const LrnBlock& block, const void* input, const void* window,
                                void* output) {
  return with_floating(block.dtype, [&]<class T>(T) {
    const T* const x = static_cast<const T*>(input);
    T* const y = static_cast<T*>(output);
    return with_powers<Work<T>>(block, window, 1,
                                [=, next = block.next, unread = block.unread](
                                    Index i, Index, auto extent, auto, auto power, auto&) {
                                  prefetch(x, i + unread);
                                  prefetch(y, i + next);
                                  store(y + i, load(x + i, extent) * power, extent);
                                });
  });
}

[[gnu::flatten]] bool gradient_terms(const LrnBlock& block, const void* input, const void* gradient,
                                     const void* window, void* direct, void* shared,
                                     const void* dx) {
  return with_floating(block.dtype, [&]<class T>(T) {
    using W = Work<T>;
    const T* const x = static_cast<const T*>(input);
    const T* const dy = static_cast<const T*>(gradient);
    return with_powers<W>(block, window, kernels::term_scale,
                          [=, next = block.next, unread = block.unread](
                              Index i, Index j, auto extent, auto s, auto power, auto& total) {
                            prefetch(x, i + unread);
                            prefetch(dy, i + next);
                            prefetch(static_cast<const T*>(dx), i);

                            const Vec<W> scaled = load(dy + i, extent) * power;
                            const Vec<W> term = scaled / s * load(x + i, extent);
                            store(static_cast<W*>(direct) + j, scaled, extent);
                            store(static_cast<W*>(shared) + j, term, extent);
                            total = total + term;
                          });
  });
}

[[gnu::flatten]] bool input_gradient(const LrnBlock& block, const void* x, const void* direct,
                                     const void* window, void* dx) {
  return with_floating(block.dtype, [&]<class T>(T) {
    using W = Work<T>;
    const auto factor = splat<Vec<W>>(-2 * block.scale * block.beta);
    return with_window_sum<W, Elements>(block.taps, window, [&](auto window_sum) {
      Vec<W> total(W{0});
      for_each_place<T>(block, [=, &window_sum, &total](Index i, Index j, auto extent) {
        const Vec<W> scaled =
            fma(load(static_cast<const T*>(x) + i, extent) * window_sum(j, extent), factor,
                load(static_cast<const W*>(direct) + j, extent));
        store(static_cast<T*>(dx) + i, scaled * splat<Vec<W>>(1 / kernels::term_scale), extent);
        total = total + scaled;
      });
      return is_finite(total);
    });
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::LrnLoops&
tare::compiled_loops<tare::kernels::LrnLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::LrnLoops table{simd::copy, simd::normalize, simd::gradient_terms,
                                           simd::input_gradient};
  return table;
}
