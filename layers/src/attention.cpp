#include <algorithm>
#include <cmath>
#include <tare/attention.hpp>
#include <tare/init.hpp>
#include <tare/linear_ops.hpp>
#include <tare/logic.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/random.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/casting.hpp"
#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

constexpr std::string_view attention_op = "scaled_dot_product_attention";

// How far beyond its own index a query sees.
Index causal_offset(Index queries, Index keys, const AttentionOptions& options) {
  if (queries != keys && !options.alignment) {
    fail(
        "{}: causal is ambiguous for {} queries and {} keys; set alignment to lower_right if the "
        "queries are the last positions, as with a key-value cache, or to upper_left if they are "
        "the first",
        attention_op, queries, keys);
  }
  return options.alignment == CausalAlignment::lower_right ? keys - queries : 0;
}

Tensor attention_of(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options) {
  const Index queries = query.shape()[-2];
  const Index keys = key.shape()[-2];
  const Index offset = options.causal ? causal_offset(queries, keys, options) : 0;
  Tensor scores =
      matmul(query / std::sqrt(static_cast<double>(query.shape()[-1])), key, {.transpose_b = true});

  Tensor allowed = options.mask;
  if (allowed.defined() &&
      (allowed.dtype() != DType::boolean ||
       raw::broadcast_shapes(attention_op, allowed.shape(), scores.shape()) != scores.shape())) {
    fail("{}: the mask is {}, but must be boolean and broadcast to {}", attention_op,
         describe(allowed.value()), scores.shape());
  }
  if (options.causal) {
    const Tensor earlier = arange(keys) <= unsqueeze(arange(queries) + scalar(offset), 1);
    allowed = allowed.defined() ? allowed & earlier : earlier;
  }
  // A row that is all masked is left open for the softmax, which would give NaN, and zeroed after.
  Tensor fully_masked;
  if (options.mask.defined() || offset < 0) {
    fully_masked = sum(broadcast_to(allowed, scores.shape()), -1, {.keepdim = true}) == 0;
    allowed = allowed | fully_masked;
  }
  Tensor weights = softmax(allowed.defined() ? where(allowed, scores, -INFINITY) : scores);
  if (fully_masked.defined()) weights = where(fully_masked, 0, weights);
  return matmul(dropout(weights, options.dropout), value);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 ||
      query.shape()[-1] != key.shape()[-1] || key.shape()[-2] != value.shape()[-2]) {
    fail("{}: query {}, key {} and value {} do not fit each other", attention_op, query.shape(),
         key.shape(), value.shape());
  }
  if (options.alignment && !options.causal)
    fail("{}: an alignment masks nothing by itself; set causal too", attention_op);
  const Tensor inputs[] = {narrowed(query), narrowed(key), narrowed(value)};
  for (const Tensor& x : inputs) {
    require_floating(attention_op, x.value(), "an input");
    require_same_dtype(attention_op, inputs[0].value(), x.value());
  }
  const MixedPrecision full_precision{DType::f32};
  return in_work_dtype([&](const auto&... wide) { return attention_of(wide..., options); },
                       inputs[0], inputs[1], inputs[2]);
}

MultiheadAttention::MultiheadAttention(Index width, Index heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj{width, width, {.bias = options.bias}}, heads_{heads}, options_{options} {
  if (heads < 1 || width % heads != 0)
    fail("MultiheadAttention: a width of {} does not divide into {} heads", width, heads);
  in_proj_weight = Parameter{zeros({3 * width, width})};
  init::xavier_uniform(in_proj_weight);
  if (!options.bias) return;
  in_proj_bias = Parameter{zeros({3 * width})};
  init::constant(out_proj.bias, 0);
}

Tensor MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const Tensor& mask) const {
  const Index width = in_proj_weight.shape()[1];
  const Tensors weights = split(in_proj_weight, width);
  const Tensors biases = in_proj_bias.defined() ? split(in_proj_bias, width) : Tensors(3);
  const auto heads_of = [&](const Tensor& x, std::size_t part) {
    if (x.rank() != 3 || x.shape()[2] != width || x.shape()[0] != query.shape()[0]) {
      fail("MultiheadAttention: needs inputs [N, length, {}], but got {}, {} and {}", width,
           query.shape(), key.shape(), value.shape());
    }
    return transpose(linear(x, weights[part], biases[part])
                         .reshape({x.shape()[0], x.shape()[1], heads_, width / heads_}),
                     1, 2);
  };
  const Tensor mixed = scaled_dot_product_attention(
      heads_of(query, 0), heads_of(key, 1), heads_of(value, 2),
      {options_.causal, mask, is_training() ? options_.dropout : 0, options_.alignment});
  return out_proj(transpose(mixed, 1, 2).reshape(query.shape()));
}

void MultiheadAttention::visit(Visitor& visitor) {
  visitor("in_proj_weight", in_proj_weight);
  visitor("in_proj_bias", in_proj_bias);
  visitor("out_proj", out_proj);
}

}  // namespace tare
