#include <cmath>
#include <tare/indexing.hpp>
#include <tare/layers.hpp>
#include <tare/linear_ops.hpp>
#include <tare/random.hpp>
#include <tare/shaping.hpp>
#include <tare/subscripts.hpp>

#include "lib/fail.hpp"

namespace tare {

void WeightedLayer::initialize(const Shape& weight_shape, Index outputs, bool has_bias) {
  require_valid("weight", weight_shape);
  const double bound = 1 / std::sqrt(static_cast<double>(weight_shape.elements(1)));
  weight = Parameter{default_generator().uniform(weight_shape, -bound, bound)};
  if (has_bias) bias = Parameter{default_generator().uniform({outputs}, -bound, bound)};
}

void WeightedLayer::visit(Visitor& visitor) {
  visitor("weight", weight);
  visitor("bias", bias);
}

Linear::Linear(Index in, Index out, const LinearOptions& options) {
  if (in < 1 || out < 1) fail("Linear: sizes {} and {} must be positive", in, out);
  initialize({out, in}, out, options.bias);
}

Tensor Linear::apply(const Tensor& x, const Tensor& with_weight) const {
  return linear(x, with_weight, bias);
}

Embedding::Embedding(Index count, Index width) : Embedding{count, width, {}} {}

Embedding::Embedding(Index count, Index width, const EmbeddingOptions& options)
    : options_{options} {
  if (count < 1 || width < 1) fail("Embedding: sizes {} and {} must be positive", count, width);
  const Index padding = options.padding_idx.value_or(0);
  if (padding < -count || padding >= count)
    fail("Embedding: padding_idx {} is out of range for {} rows", padding, count);
  const Tensor drawn = randn({count, width});
  weight = Parameter{options.padding_idx ? index_put(drawn, padding, 0) : drawn};
}

Tensor Embedding::apply(const Tensor& x, const Tensor& with_weight) const {
  return embedding(x, with_weight, options_);
}

Tensor Dropout::forward(const Tensor& x) const { return is_training() ? dropout(x, p_) : x; }

Tensor Flatten::forward(const Tensor& x) const {
  if (x.rank() == 0) fail("flatten: the input has no batch axis ({})", describe(x.value()));
  return change_layout(x, layout_, Layout::nchw).reshape({x.shape()[0], x.shape().elements(1)});
}

}  // namespace tare
