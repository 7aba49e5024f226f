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

/// The element-wise ops' own functions. Not inlined: the loops would be many times larger.
template <class V>
struct Smooth {
  Activation::Kind kind;

  [[gnu::noinline, gnu::flatten]] V operator()(V z) const {
    return with_function([&]<class F>(F) { return F::value(P::of(z)); });
  }
  [[gnu::noinline, gnu::flatten]] V back(V z, V dy) const {
    return with_function([&]<class F>(F) {
      if constexpr (requires { F::reads_output; })
        return F::gradient(P::of(dy), F::value(P::of(z)));
      return F::gradient(P::of(dy), P::of(z));
    });
  }

  using P = Pack<Lane<V>>;

  template <class Body>
  V with_function(const Body& body) const {
    if (kind == Activation::Kind::silu) return body(functions::Silu{}).v;
    if (kind == Activation::Kind::gelu) return body(functions::Gelu{}).v;
    if (kind == Activation::Kind::tanh) return body(functions::Tanh{}).v;
    return body(functions::Sigmoid{}).v;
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
    case Kind::silu:
    case Kind::gelu:
      return body(Smooth<V>{activation.kind});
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

/// Calls `body(block, T{})` with the block's storage type, and a copy that stores cannot alias.
template <class W, class Body, class... More>
void with_storage(const Block<W>& given, const Body& body, More... more) {
  with_floating(given.dtype, [&]<class T>(T stored) {
    if constexpr (std::is_same_v<Work<T>, W>)
      specialized([&given, body](auto... types) { body(Block<W>{given}, types...); }, stored,
                  more...);
  });
}

/// Calls `body(block, T{}, activation)`.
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

/// d = dy * act', where the activation's input is recomputed from x.
template <class T, class Extent, class V, class Act>
inline V upstream(const T* x, const T* dy, Extent extent, const Formula<V>& f, const Act& act) {
  return pad(act.back(f.z(load(x, extent)), load(dy, extent)), splat<V>(0), extent);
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
void add_gradient_terms(AnySums& sums, const Block<Work<T>>& block, const T* x, const T* dy,
                        Extent extent, const Formula<V>& f, const Deviation<Work<T>>& deviation,
                        const Act& act) {
  const V d = upstream(x, dy, extent, f, act);
  if constexpr (std::is_same_v<Act, Smooth<V>> && sizeof(T) > 2) {
    if (block.keeps_d)
      store(static_cast<T*>(block.result) + (x - static_cast<const T*>(block.x)), d, extent);
  }
  if constexpr (std::is_same_v<AnySums, ShortSums>) {
    sums.add(by_position ? d * f.gamma : d,
             (pad(load(x, extent), f.centre, extent) - f.centre) * f.rstd);
  } else if constexpr (!by_position && std::is_same_v<Act, Linear>) {
    sums.add(load_wide(dy, extent), deviation(x, extent));
  } else {
    sums.add(widen(by_position ? d * f.gamma : d), deviation(x, extent));
  }
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
