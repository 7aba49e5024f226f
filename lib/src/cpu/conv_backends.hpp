#pragma once

#include <functional>

#include "lib/window.hpp"

namespace tare::raw {

/// A convolution ties three arrays together; each pass makes one from the other two.
enum class ConvPass {
  output,           ///< y from x and the weight
  input_gradient,   ///< dx from dy and the weight
  weight_gradient,  ///< the weight's gradient from x and dy
};

inline Shape result_shape(const Convolution& conv, ConvPass pass) {
  if (pass == ConvPass::output) return conv.output_shape();
  return pass == ConvPass::input_gradient ? conv.input_shape() : conv.weight_shape();
}

inline DType result_dtype(const Convolution& conv, DType operands) {
  return conv.keeps_f32 ? DType::f32 : operands;
}

/// For f32 and f64.
Array convolve_by_im2col(const Convolution& conv, ConvPass pass, const Array& first,
                         const Array& second);

/// For f32 with channels last, where they suit.
bool suits_winograd(const Convolution& conv);
Array convolve_by_winograd(const Convolution& conv, ConvPass pass, const Array& first,
                           const Array& second);

bool suits_shallow(const Convolution& conv, ConvPass pass);
Array convolve_by_shallow_product(const Convolution& conv, ConvPass pass, const Array& first,
                                  const Array& second);

/// The sum of the f32 arrays that `body(begin, end, array)` fills, one for each thread's share of
/// [0, count). `cost` is as for `parallel_for`.
Array sum_of_shares(const Shape& shape, Index count, Index cost,
                    const std::function<void(Index, Index, float*)>& body);

bool suits_onednn(const Convolution& conv, ConvPass pass);
bool onednn_has_bf16_instructions();

/// For f32, and for bf16 on a CPU with instructions for it. The result may be f32 either way.
Array convolve_by_onednn(const Convolution& conv, ConvPass pass, const Array& first,
                         const Array& second);

}  // namespace tare::raw
