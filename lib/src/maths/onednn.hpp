// oneDNN, whose version 3 dropped the `desc` step of making a primitive.
#pragma once

#include <dnnl.hpp>

namespace tare::raw {

/// `hint` is the forward descriptor for a backward pass, and absent for the forward one.
template <class Primitive, class... Hint>
auto descriptor_maker(const dnnl::engine& engine, const Hint&... hint) {
  return [&](const auto&... arguments) {
#if DNNL_VERSION_MAJOR < 3
    return
        typename Primitive::primitive_desc{typename Primitive::desc{arguments...}, engine, hint...};
#else
    return typename Primitive::primitive_desc{engine, arguments..., hint...};
#endif
  };
}

}  // namespace tare::raw
