// Random tensors, from `generator` or else from the default one.
#pragma once

#include <tare/generator.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// Uniform in [0, 1), and standard normal. They throw unless `dtype` is floating.
Tensor rand(const Shape& shape, DType dtype = DType::f32,
            Generator& generator = default_generator());
Tensor randn(const Shape& shape, DType dtype = DType::f32,
             Generator& generator = default_generator());
inline Tensor rand(const Shape& shape, Generator& generator) {
  return rand(shape, DType::f32, generator);
}
inline Tensor randn(const Shape& shape, Generator& generator) {
  return randn(shape, DType::f32, generator);
}

/// i64 from `low` to `high - 1`. Throws unless there are 1 to 2^32 such numbers.
Tensor randint(Index low, Index high, const Shape& shape,
               Generator& generator = default_generator());

/// One class for each row of logits [..., classes], drawn with the probabilities softmax(logits);
/// i64 [...]. Throws if a row has NaN or +infinity, or nothing but -infinity.
Tensor categorical(const Tensor& logits, Generator& generator = default_generator());

/// Zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
/// Throws unless `p` is from 0 to 1.
Tensor dropout(const Tensor& x, double p, Generator& generator = default_generator());

}  // namespace tare
