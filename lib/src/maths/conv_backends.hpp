#pragma once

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

/// For f32 and f64.
Array convolve_by_im2col(const Convolution& conv, ConvPass pass, const Array& first,
                         const Array& second);

/// For f32.
Array convolve_by_onednn(const Convolution& conv, ConvPass pass, const Array& first,
                         const Array& second);

}  // namespace tare::raw
