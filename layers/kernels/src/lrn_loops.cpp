#include "lrn_loops.hpp"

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

// Calls `body` with a function that sums a window; the usual size is unrolled.
template <class W, class Body>
void with_window_sum(const Taps taps, const Body& body) {
  if (taps.count == 5 && taps.rows == 1) {
    return body([step = taps.step](const W* first, auto extent) {
      const auto tap = [&](Index k) { return load(first + k * step, extent); };
      return (tap(0) + tap(1)) + (tap(2) + tap(3)) + tap(4);
    });
  }
  body([taps](const W* first, auto extent) {
    Vec<W> total(W{0});
    for (Index row = 0; row < taps.rows; ++row) {
      Vec<W> line(W{0});
      for (Index k = 0; k < taps.count; ++k)
        line = line + load(first + row * taps.row_step + k * taps.step, extent);
      total = total + line;
    }
    return total;
  });
}

template <class V>
struct Powers {
  V scaling;  // s^-beta
  V inverse;  // 1 / s
};

// For beta = 0.75, both are powers of u = s^-1/4: an estimate, and one step of second order.
Powers<Vec<float>> three_quarters(Vec<float> s) {
  using V = Vec<float>;
  const V root = estimate_rsqrt(s);
  const V guess = root * estimate_rsqrt(root);
  const V square = guess * guess;
  const V error = V(1.F) - (s * square) * square;
  const V u = fma(guess * error, fma(error, V(5.F / 32), V(0.25F)), guess);
  const V cube = u * u * u;
  return {cube, cube * u};
}

template <class V>
[[gnu::noinline]] V any_power(V s, V exponent) {
  return exp(exponent * log(s));
}

// Calls `body(T{}, powers)`, where `powers(window, extent)` gives those of s.
template <class Body>
void with_powers(const LrnBlock& block, const Body& body) {
  with_floating(block.dtype, [&]<class T>(T stored) {
    using V = Vec<Work<T>>;
    const V scale = splat<V>(block.scale);
    const V bias = splat<V>(block.bias);
    const V exponent = splat<V>(-block.beta);
    with_window_sum<Work<T>>(block.taps, [&](auto window_sum) {
      const auto s_at = [=](const Work<T>* window, auto extent) {
        return fma(window_sum(window, extent), scale, bias);
      };
      if constexpr (sizeof(T) < 8) {
        if (block.beta == 0.75) {
          return body(stored, [=](const float* window, auto extent) {
            return three_quarters(s_at(window, extent));
          });
        }
      }
      body(stored, [=](const Work<T>* window, auto extent) {
        const V s = s_at(window, extent);
        return Powers<V>{any_power(s, exponent), splat<V>(1) / s};
      });
    });
  });
}

[[gnu::flatten]] void square(const LrnBlock& block, const void* x, void* squares) {
  with_floating(block.dtype, [&]<class T>(T) {
    for_each_place<T>(block, [=](Index i, Index j, auto extent) {
      const auto value = load(static_cast<const T*>(x) + i, extent);
      store(static_cast<Work<T>*>(squares) + j, value * value, extent);
    });
  });
}

[[gnu::flatten]] void normalize(const LrnBlock& block, const void* x, const void* window, void* y) {
  with_powers(block, [&]<class T>(T, auto powers) {
    for_each_place<T>(block, [=](Index i, Index j, auto extent) {
      const auto scaling = powers(static_cast<const Work<T>*>(window) + j, extent).scaling;
      store(static_cast<T*>(y) + i, load(static_cast<const T*>(x) + i, extent) * scaling, extent);
    });
  });
}

[[gnu::flatten]] void gradient_terms(const LrnBlock& block, const void* x, const void* dy,
                                     const void* window, void* direct, void* shared) {
  with_powers(block, [&]<class T>(T, auto powers) {
    using W = Work<T>;
    for_each_place<T>(block, [=](Index i, Index j, auto extent) {
      const auto [scaling, inverse] = powers(static_cast<const W*>(window) + j, extent);
      const Vec<W> scaled = load(static_cast<const T*>(dy) + i, extent) * scaling;
      store(static_cast<W*>(direct) + j, scaled, extent);
      store(static_cast<W*>(shared) + j,
            scaled * (load(static_cast<const T*>(x) + i, extent) * inverse), extent);
    });
  });
}

[[gnu::flatten]] void input_gradient(const LrnBlock& block, const void* x, const void* direct,
                                     const void* window, void* dx) {
  with_floating(block.dtype, [&]<class T>(T) {
    using W = Work<T>;
    const auto factor = splat<Vec<W>>(-2 * block.scale * block.beta);
    with_window_sum<W>(block.taps, [&](auto window_sum) {
      for_each_place<T>(block, [=](Index i, Index j, auto extent) {
        store(static_cast<T*>(dx) + i,
              fma(factor * load(static_cast<const T*>(x) + i, extent),
                  window_sum(static_cast<const W*>(window) + j, extent),
                  load(static_cast<const W*>(direct) + j, extent)),
              extent);
      });
    });
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::LrnLoops&
tare::compiled_loops<tare::kernels::LrnLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::LrnLoops table{simd::square, simd::normalize, simd::gradient_terms,
                                           simd::input_gradient};
  return table;
}
