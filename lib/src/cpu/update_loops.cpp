#include "update_loops.hpp"

#include <limits>

#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

using raw::AdamStep, raw::RmsStep, raw::SgdStep, raw::UpdateBuffers;

// One vector of a moment. What has decayed below the normal numbers becomes 0: a dead unit's
// moments would otherwise stay subnormal for good, which some CPUs are very slow at.
template <class W, class Extent>
struct Moment {
  W* data;
  Extent extent;

  Vec<W> get() const { return load(data, extent); }
  Vec<W> set(Vec<W> value) const {
    constexpr W smallest = std::numeric_limits<W>::min();
    store(data, select(abs(value) < Vec<W>(smallest), Vec<W>(W{0}), value), extent);
    return value;
  }
};

// `rule(weight, gradient, moment)` gives the new weight; `moment(k)` reaches the moments.
template <class Rule>
void update_each(const UpdateBuffers buffers, const Rule rule) {
  const auto run = [&]<class W>(W) {
    W* const weight = static_cast<W*>(buffers.weight);
    const W* const gradient = static_cast<const W*>(buffers.gradient);
    for_each_vector<W>(buffers.count, [&]<class Extent>(Index i, Extent extent) {
      const auto moment = [&](int k) {
        return Moment<W, Extent>{static_cast<W*>(buffers.moments[k]) + i, extent};
      };
      store(weight + i, rule(load(weight + i, extent), load(gradient + i, extent), moment), extent);
    });
  };
  buffers.dtype == DType::f64 ? run(double{}) : run(float{});
}

[[gnu::flatten]] void sgd(const SgdStep& step, const UpdateBuffers& buffers) {
  update_each(buffers, [step]<class V>(V w, V g, const auto& moment) {
    if (step.weight_decay != 0) g = fma(splat<V>(step.weight_decay), w, g);
    if (step.momentum != 0) {
      const V velocity = moment(0).set(fma(splat<V>(step.momentum), moment(0).get(), g));
      g = step.nesterov ? fma(splat<V>(step.momentum), velocity, g) : velocity;
    }
    return fma(splat<V>(-step.rate), g, w);
  });
}

[[gnu::flatten]] void adam(const AdamStep& step, const UpdateBuffers& buffers) {
  update_each(buffers, [step]<class V>(V w, V g, const auto& moment) {
    if (step.weight_decay != 0) g = fma(splat<V>(step.weight_decay), w, g);
    const V m =
        moment(0).set(fma(splat<V>(step.beta1), moment(0).get(), splat<V>(1 - step.beta1) * g));
    const V v =
        moment(1).set(fma(splat<V>(step.beta2), moment(1).get(), splat<V>(1 - step.beta2) * g * g));
    return fma(splat<V>(-step.rate),
               m / fma(sqrt(v), splat<V>(step.root_correction), splat<V>(step.eps)),
               w * splat<V>(step.shrink));
  });
}

[[gnu::flatten]] void rmsprop(const RmsStep& step, const UpdateBuffers& buffers) {
  update_each(buffers, [step]<class V>(V w, V g, const auto& moment) {
    if (step.weight_decay != 0) g = fma(splat<V>(step.weight_decay), w, g);
    const V v =
        moment(0).set(fma(splat<V>(step.alpha), moment(0).get(), splat<V>(1 - step.alpha) * g * g));
    g = g / (sqrt(v) + splat<V>(step.eps));
    if (step.momentum != 0) g = moment(1).set(fma(splat<V>(step.momentum), moment(1).get(), g));
    return fma(splat<V>(-step.rate), g, w);
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::UpdateLoops&
tare::compiled_loops<tare::raw::UpdateLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::UpdateLoops table{simd::sgd, simd::adam, simd::rmsprop};
  return table;
}
