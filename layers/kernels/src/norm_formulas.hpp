// What happens to one vector of elements, in both loop families.
#pragma once

#include "cpu/pack.hpp"
#include "lib/functions.hpp"
#include "lib/wide.hpp"
#include "norm_loops.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

using kernels::Block;

// An activation gives act(z), and with `back`, dy * act'(z).

struct Linear {
  template <class V>
  V operator()(V z) const {
    return z;
  }
  template <class V>
  V back(V /*z*/, V dy) const {
    return dy;
  }
};

template <class V>
struct Clamp {
  V low;
  V high;

  V operator()(V z) const { return clamp(z, low, high); }
  V back(V z, V dy) const { return zero_where((z <= low) | (z >= high), dy); }
};

struct Rectifier {
  template <class V>
  V operator()(V z) const {
    return positive_part(z);
  }
  template <class V>
  V back(V z, V dy) const {
    return zero_where(z <= splat<V>(0), dy);
  }
};

template <class V>
struct LeakyRectifier {
  V slope;

  V operator()(V z) const { return back(z, z); }
  V back(V z, V dy) const { return select(z <= splat<V>(0), dy * slope, dy); }
};

/// One of the element-wise ops' own functions.
template <class F>
struct Smooth {
  template <class V>
  V operator()(V z) const {
    return F::value(Pack<Lane<V>>::of(z)).v;
  }
  template <class V>
  V back(V z, V dy) const {
    using P = Pack<Lane<V>>;
    if constexpr (requires { F::reads_output; })
      return F::gradient(P::of(dy), F::value(P::of(z))).v;
    return F::gradient(P::of(dy), P::of(z)).v;
  }
};

/// Tanh or sigmoid. They are seldom fused, so one set of loops calls either.
struct Saturating {
  bool is_tanh;

  template <class V>
  [[gnu::noinline, gnu::flatten]] V operator()(V z) const {
    return is_tanh ? Smooth<functions::Tanh>{}(z) : Smooth<functions::Sigmoid>{}(z);
  }
  template <class V>
  [[gnu::noinline, gnu::flatten]] V back(V z, V dy) const {
    return is_tanh ? Smooth<functions::Tanh>{}.back(z, dy)
                   : Smooth<functions::Sigmoid>{}.back(z, dy);
  }
};

template <class V, class Body>
void with_activation(const Activation& activation, const Body& body) {
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::none:
      return body(Linear{});
    case Kind::relu:
      return body(Rectifier{});
    case Kind::leaky_relu:
      return body(LeakyRectifier<V>{splat<V>(activation.slope)});
    case Kind::tanh:
    case Kind::sigmoid:
      return body(Saturating{activation.kind == Kind::tanh});
    case Kind::silu:
      return body(Smooth<functions::Silu>{});
    case Kind::gelu:
      return body(Smooth<functions::Gelu>{});
    default: {
      const bool is_symmetric = activation.kind == Kind::relu_n1_to_1;
      const double high = is_symmetric ? 1 : activation.kind == Kind::relu6 ? 6 : activation.limit;
      return body(Clamp<V>{splat<V>(is_symmetric ? -1 : 0), splat<V>(high)});
    }
  }
}

/// Each combination of types is a function of its own, with all of its calls inlined.
template <class Body, class... Types>
[[gnu::noinline, gnu::flatten]] void specialized(const Body body, Types... types) {
  body(types...);
}

/// A block's buffers, as their type.
template <class T>
struct Typed {
  const T* x;
  const T* dy;
  T* result;
  const T* residual;
  T* d;
  const T* addends[2];
  const T* dsum;
  const T* upcoming[2];

  explicit Typed(const Block<Work<T>>& block)
      : x{static_cast<const T*>(block.buffers.x)},
        dy{static_cast<const T*>(block.buffers.dy)},
        result{static_cast<T*>(block.buffers.result)},
        residual{static_cast<const T*>(block.buffers.residual)},
        d{static_cast<T*>(block.buffers.d)},
        addends{static_cast<const T*>(block.buffers.addends[0]),
                static_cast<const T*>(block.buffers.addends[1])},
        dsum{static_cast<const T*>(block.buffers.dsum)},
        upcoming{static_cast<const T*>(block.upcoming[0]),
                 static_cast<const T*>(block.upcoming[1])} {}

  void prefetch_for(Index i) const {
    prefetch(upcoming[0], i);
    prefetch(upcoming[1], i);
  }
};

/// Calls `body(block, its typed buffers)`, with copies that stores cannot alias.
template <class W, class Body, class... More>
void with_storage(const Block<W>& given, const Body& body, More... more) {
  with_floating(given.dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<Work<T>, W>) {
      specialized(
          [&given, body](auto... types) { body(Block<W>{given}, Typed<T>{given}, types...); },
          more...);
    }
  });
}

/// Calls `body(block, its typed buffers, activation)`.
template <class W, class Body, class... More>
void with_types(const Block<W>& block, const Body& body, More... more) {
  with_activation<Vec<W>>(block.activation,
                          [&](auto act) { with_storage(block, body, act, more...); });
}

/// The coefficients that apply to one vector of elements.
template <class V>
struct Formula {
  V centre, rstd, offset, gamma, beta, mean_g, mean_gx;

  /// `read` makes a vector from one of the arrays. Loads that a loop does not use are dropped.
  template <class W, class Read>
  static Formula from(const kernels::Coefficients<W>& k, const Read& read) {
    return {read(k.centre), read(k.rstd),   read(k.offset), read(k.gamma),
            read(k.beta),   read(k.mean_g), read(k.mean_gx)};
  }

  // The mean comes off first: folded into beta, a large one would round the rest away.
  V xhat(V x) const { return fma(x - centre, rstd, offset); }
  V z(V x) const { return fma(xhat(x), gamma, beta); }

  /// dx = rstd * (g - mean(g) - xhat * mean(g * xhat)), or rstd * g for constant statistics.
  V dx(V x, V d, bool statistics_are_constant) const {
    const V g = d * gamma;
    return rstd * (statistics_are_constant ? g : g - fma(xhat(x), mean_gx, mean_g));
  }
};

/// Σ a and Σ a * b, lane by lane.
template <class W>
struct Sums {
  Wide<W> first = Wide<W>::all(0);
  Wide<W> second = Wide<W>::all(0);

  void add(const Wide<W>& a, const Wide<W>& b) {
    for (Index i = 0; i < Wide<W>::parts; ++i) {
      first.part[i] += a.part[i];
      second.part[i] = fma(a.part[i], b.part[i], second.part[i]);
    }
  }
};

/// The same in f32, for up to `short_sum` terms.
struct ShortSums {
  Vec<float> first = Vec<float>(0.F);
  Vec<float> second = Vec<float>(0.F);

  void add(Vec<float> a, Vec<float> b) {
    first = first + a;
    second = fma(a, b, second);
  }
  void add_to(Sums<float>& sums) const {
    sums.first = sums.first + widen(first);
    sums.second = sums.second + widen(second);
  }
};

template <class T>
inline constexpr bool takes_short_sums = kernels::has_short_sums(dtype_of<T>);

/// x - centre, which is exact in f64 for the narrower types; 0 past a tail.
template <class W>
struct Deviation {
  Vec<W> centre;
  Wide<W> wide = widen(centre);

  template <class T>
  Wide<W> operator()(const T* x, Whole whole) const {
    return load_wide(x, whole) - wide;
  }
  template <class T>
  Wide<W> operator()(const T* x, Tail tail) const {
    return widen(pad(load(x, tail), centre, tail)) - wide;
  }
};

/// The activation's input, at element i.
template <bool by_position, class T, class Extent, class V>
inline V before_activation(const Typed<T>& in, Index i, Extent extent, const Formula<V>& f) {
  const V z = f.z(load(in.x + i, extent));
  return !by_position && in.residual != nullptr ? z + load(in.residual + i, extent) : z;
}

/// d = dy * act', where the activation's input is recomputed.
template <bool by_position, class T, class Extent, class V, class Act>
inline V upstream(const Typed<T>& in, Index i, Extent extent, const Formula<V>& f, const Act& act) {
  const V dy = load(in.dy + i, extent);
  if constexpr (std::is_same_v<Act, Linear>) return dy;
  return pad(act.back(before_activation<by_position>(in, i, extent, f), dy), splat<V>(0), extent);
}

// One vector's terms of each pair of sums.

template <bool centred, class W, class T, class Extent>
void add_moments(Sums<W>& sums, const T* x, Extent extent, const Deviation<W>& deviation) {
  const Wide<W> value = centred ? deviation(x, extent) : load_wide(x, extent);
  sums.add(value, value);
}

template <bool centred, class T, class Extent>
void add_moments(ShortSums& sums, const T* x, Extent extent, const Deviation<float>& /*unused*/) {
  static_assert(!centred, "the second try is for what f32 cannot hold");
  const Vec<float> value = load(x, extent);
  sums.add(value, value);
}

template <bool by_position, class AnySums, class T, class Extent, class V, class Act>
void add_gradient_terms(AnySums& sums, const Typed<T>& in, Index i, Extent extent,
                        const Formula<V>& f, const Deviation<Work<T>>& deviation, const Act& act) {
  constexpr bool is_linear = std::is_same_v<Act, Linear>;
  const V d = upstream<by_position>(in, i, extent, f, act);
  if constexpr (std::is_same_v<AnySums, ShortSums>) {
    sums.add(by_position ? d * f.gamma : d,
             (pad(load(in.x + i, extent), f.centre, extent) - f.centre) * f.rstd);
  } else if constexpr (!by_position && is_linear) {
    sums.add(load_wide(in.dy + i, extent), deviation(in.x + i, extent));
  } else {
    sums.add(widen(by_position ? d * f.gamma : d), deviation(in.x + i, extent));
  }
  if (in.d != nullptr) store(in.d + i, d, extent);
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
