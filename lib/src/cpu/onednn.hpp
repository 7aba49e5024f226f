// oneDNN, whose version 3 dropped the `desc` step of making a primitive.
#pragma once

#include <dnnl.hpp>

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

}  // namespace tare::raw
