// oneDNN, whose version 3 dropped the `desc` step of making a primitive.
#pragma once

#include <algorithm>
#include <dnnl.hpp>
#include <list>
#include <tare/dtype.hpp>

namespace tare::raw {

/// `hint` is the forward descriptor for a backward pass, and absent for the forward one.
template <class Primitive, class... Hint>
auto descriptor_maker(const dnnl::engine& engine, const Hint&... hint) {
  return [&](const auto&... arguments) {
    dnnl::primitive_attr strict;  // or ONEDNN_DEFAULT_FPMATH_MODE could round f32 to 16 bits
    strict.set_fpmath_mode(dnnl::fpmath_mode::strict);
#if DNNL_VERSION_MAJOR < 3
    return typename Primitive::primitive_desc{typename Primitive::desc{arguments...}, strict,
                                              engine, hint...};
#else
    return typename Primitive::primitive_desc{engine, arguments..., hint..., strict};
#endif
  };
}

/// For f32 and bf16.
inline dnnl::memory::data_type onednn_type(DType dtype) {
  return dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

/// The latest plans of one thread, since primitives may not move between threads. A `Plan` has a
/// `key`.
template <class Plan>
class PlanCache {
 public:
  /// Calls `make(key, engine)` unless it has the plan.
  template <class Key, class Make>
  Plan& plan_for(const Key& key, const Make& make) {
    const auto found = std::ranges::find(plans_, key, &Plan::key);
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      plans_.push_front(make(key, engine_));
      if (plans_.size() > most_plans) plans_.pop_back();
    }
    return plans_.front();
  }

  dnnl::stream& stream() { return stream_; }

 private:
  static constexpr std::size_t most_plans = 256;

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::list<Plan> plans_;  // the latest used first
};

}  // namespace tare::raw
