#include "pooling_loops.hpp"
#include "lib/lanes.hpp"
#include "lib/window.hpp"
#include "nan.hpp"

namespace tare::simd {
namespace {

using raw::Sliding;

// The taps of a window along one axis that fall inside the image.
struct Taps {
  Index origin;
  Index first;
  Index last;
};

Taps taps_inside(Index origin, Index kernel, Index size) {
  return {origin, origin < 0 ? -origin : 0, origin + kernel > size ? size - origin : kernel};
}

// One output element for each lane, and the window that they read.
struct Site {
  static constexpr bool is_alone = false;

  Taps rows;
  Taps columns;
  Index kernel_width;
  Index row_stride;
  Index depth;
  Index channel;

  Index first_place() const { return rows.first * kernel_width + columns.first; }

  // Calls `body(offset in the input, place in the window)`.
  template <class Body>
  void for_each_tap(const Body& body) const {
    for (Index i = rows.first; i < rows.last; ++i) {
      for (Index j = columns.first; j < columns.last; ++j) {
        body((rows.origin + i) * row_stride + (columns.origin + j) * depth + channel,
             i * kernel_width + j);
      }
    }
  }
};

// The usual window, unrolled: two by two, where each input is in exactly one.
struct SquareSite {
  static constexpr bool is_alone = true;

  Index corner;
  Index row_stride;
  Index depth;

  static bool fits(const Sliding& pool) {
    const raw::Window& window = pool.window;
    const auto both = [](Size2d size, Index value) {
      return size.height == value && size.width == value;
    };
    return both(window.kernel, 2) && both(window.stride, 2) && both(window.padding, 0) &&
           pool.input.height % 2 == 0 && pool.input.width % 2 == 0;
  }

  Index first_place() const { return 0; }

  template <class Body>
  void for_each_tap(const Body& body) const {
    body(corner, 0);
    body(corner + depth, 1);
    body(corner + row_stride, 2);
    body(corner + row_stride + depth, 3);
  }
};

// The lanes run across channels. An image of one channel takes them one at a time.
struct Single {};

template <class T>
Work<T> load(const T* from, Single) {
  return *from;
}
template <class T>
void store(T* to, Work<T> value, Single) {
  *to = T(value);
}
template <class W>
W choose(bool condition, W a, W b) {
  return condition ? a : b;
}
template <class Mask, class V>
V choose(Mask condition, V a, V b) {
  return select(condition, a, b);
}
using simd::load, simd::store;

// Calls `body(site, offset in the output, extent)`.
template <class W, class Body>
void for_each_site(const Sliding& sliding, Index depth, const Body& body) {
  const Sliding pool = sliding;  // a copy that stores cannot alias
  const raw::Window& window = pool.window;
  Index out = 0;
  if (depth > 1 && SquareSite::fits(pool)) {
    const Index row_stride = pool.input.width * depth;
    for (Index top = 0; top < pool.input.height * row_stride; top += 2 * row_stride) {
      for (Index corner = top; corner < top + row_stride; corner += 2 * depth, out += depth) {
        for_each_vector<W>(depth, [&](Index c, auto extent) {
          body(SquareSite{corner + c, row_stride, depth}, out + c, extent);
        });
      }
    }
    return;
  }
  for (Index y = 0; y < pool.output.height; ++y) {
    const Taps rows = taps_inside(y * window.stride.height - window.padding.height,
                                  window.kernel.height, pool.input.height);
    for (Index x = 0; x < pool.output.width; ++x, out += depth) {
      const Taps columns = taps_inside(x * window.stride.width - window.padding.width,
                                       window.kernel.width, pool.input.width);
      const auto visit = [&](Index c, auto extent) {
        body(Site{rows, columns, window.kernel.width, pool.input.width * depth, depth, c}, out + c,
             extent);
      };
      depth == 1 ? visit(0, Single{}) : for_each_vector<W>(depth, visit);
    }
  }
}

template <class T, class W = Work<T>>
void max_of(const Sliding& pool, Index depth, const T* x, T* y, W* winners) {
  for_each_site<W>(pool, depth, [=](const auto& site, Index out, auto extent) {
    using V = decltype(load(x, extent));
    V best(static_cast<W>(-__builtin_inf()));
    V winner(static_cast<W>(site.first_place()));
    site.for_each_tap([&](Index in, Index place) {
      const V value = load(x + in, extent);
      const auto wins = (value > best) | is_nan(value);
      winner = choose(static_cast<decltype(value > best)>(wins), V(static_cast<W>(place)), winner);
      best = choose(static_cast<decltype(value > best)>(wins), value, best);
    });
    store(y + out, best, extent);
    store(winners + out, winner, extent);
  });
}

template <class T, class W = Work<T>>
void gather_from(const Sliding& pool, Index depth, const W* winners, const T* x, T* y) {
  for_each_site<W>(pool, depth, [=](const auto& site, Index out, auto extent) {
    using V = decltype(load(x, extent));
    const V winner = load(winners + out, extent);
    V value(W{0});
    site.for_each_tap([&](Index in, Index place) {
      value = choose(winner == V(static_cast<W>(place)), load(x + in, extent), value);
    });
    store(y + out, value, extent);
  });
}

template <class T, class W = Work<T>>
void scatter_to(const Sliding& pool, Index depth, const W* winners, const T* dy, T* dx) {
  if (depth == 1 || !SquareSite::fits(pool))
    std::memset(dx, 0,
                static_cast<std::size_t>(pool.input.height * pool.input.width * depth) * sizeof(T));
  for_each_site<W>(pool, depth, [=](const auto& site, Index out, auto extent) {
    using V = decltype(load(dy, extent));
    const V winner = load(winners + out, extent);
    const V value = load(dy + out, extent);
    site.for_each_tap([&](Index in, Index place) {
      const V share = choose(winner == V(static_cast<W>(place)), value, V(W{0}));
      store(dx + in, site.is_alone ? share : load(dx + in, extent) + share, extent);
    });
  });
}

[[gnu::flatten]] void max(const Sliding& pool, Index depth, DType dtype, const void* x, void* y,
                          void* winners) {
  with_floating(dtype, [&]<class T>(T) {
    max_of(pool, depth, static_cast<const T*>(x), static_cast<T*>(y),
           static_cast<Work<T>*>(winners));
  });
}

[[gnu::flatten]] void gather(const Sliding& pool, Index depth, DType dtype, const void* winners,
                             const void* x, void* y) {
  with_floating(dtype, [&]<class T>(T) {
    gather_from(pool, depth, static_cast<const Work<T>*>(winners), static_cast<const T*>(x),
                static_cast<T*>(y));
  });
}

[[gnu::flatten]] void scatter(const Sliding& pool, Index depth, DType dtype, const void* winners,
                              const void* dy, void* dx) {
  with_floating(dtype, [&]<class T>(T) {
    scatter_to(pool, depth, static_cast<const Work<T>*>(winners), static_cast<const T*>(dy),
               static_cast<T*>(dx));
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::PoolingLoops&
tare::compiled_loops<tare::raw::PoolingLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::PoolingLoops table{simd::max, simd::gather, simd::scatter};
  return table;
}
