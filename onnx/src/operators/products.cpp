// Matrix products, attention and rotary positions.
#include <algorithm>
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/attention.hpp>
#include <tare/indexing.hpp>
#include <tare/linear_ops.hpp>
#include <tare/logic.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

// Throws if [..., rows, columns] over the leading axes of both is past the limit.
void require_product_fits(const Shape& a, const Shape& b, Index rows, Index columns) {
  const auto leading = [](const Shape& shape) -> Shape {
    return std::span{shape.begin(), shape.begin() + std::max(shape.rank() - 2, 0)};
  };
  Shape shape = checked_broadcast(leading(a), leading(b));
  shape.push_back(rows);
  shape.push_back(columns);
  checked_shape(shape);
}

Tensor matrix_product(const Call& call) {
  const Shape& a = call[0].shape();
  const Shape& b = call[1].shape();
  require_product_fits(a, b, a.rank() > 1 ? a[-2] : 1, b.rank() > 1 ? b[-1] : 1);
  return matmul(call[0], call[1]);
}

// From opset 29, A may have any number of axes.
Tensor gemm(const Call& call) {
  const Shape& a = call[0].shape();
  const Shape& b = call[1].shape();
  if ((call.opset < 29 ? a.rank() != 2 : a.rank() == 0) || b.rank() != 2)
    fail("inputs {} and {} must be matrices", a, b);
  const MatmulOptions options{call.flag("transA") && a.rank() > 1, call.flag("transB")};
  Shape shape = a;
  if (options.transpose_a) shape[-2] = a[-1];
  shape[-1] = b[options.transpose_b ? 0 : 1];
  checked_shape(shape);
  const double alpha = call.number("alpha", 1);
  const double beta = call.number("beta", 1);
  const Tensor& c = call[2];
  if (alpha == 1 && beta == 1 && !options.transpose_a && options.transpose_b &&
      c.shape() == Shape{shape[-1]})
    return linear(call[0], call[1], c);

  const auto operand = [&](const Tensor& x) { return alpha == 1 ? x : in_work_dtype(x); };
  Tensor y = matmul(operand(call[0]), operand(call[1]), options);
  if (alpha != 1) y *= alpha;
  const auto result = [&] { return alpha == 1 ? y : y.to(call[0].dtype()); };
  if (!c.defined()) return result();
  if (checked_broadcast(shape, c.shape()) != shape)
    fail("the bias {} does not broadcast to {}", c.shape(), shape);
  // With beta 0 not even a NaN in C counts, and its gradient is 0.
  y += beta == 1 ? operand(c) : beta == 0 ? where(scalar(false), operand(c), 0) : beta * operand(c);
  return result();
}

// As [N, heads, length, width].
Tensor in_heads(const Call& call, std::size_t input, std::string_view attribute) {
  const Shape& shape = call[input].shape();
  const Index heads = call.integer(attribute, shape.rank() == 4 ? shape[1] : 0);
  if (shape.rank() == 4 && heads == shape[1] && heads > 0) return call[input];
  if (shape.rank() != 3 || heads < 1 || shape[2] < heads || shape[2] % heads != 0)
    fail("input {} of shape {} does not divide into {} heads", input, shape, heads);
  return transpose(call[input].reshape({shape[0], shape[1], heads, shape[2] / heads}), 1, 2);
}

// From [N, heads, length, width] to the first input's rank.
Tensor out_of_heads(const Call& call, const Tensor& y) {
  if (call[0].rank() == 4) return y;
  const Shape& shape = y.shape();
  return transpose(y, 1, 2).reshape({shape[0], shape[2], shape[1] * shape[3]});
}

// The keys or values of `input`, after those of the past.
Tensor after_past(const Call& call, std::size_t input) {
  Tensor added = in_heads(call, input, "kv_num_heads");
  const Tensor& past = call[input + 3];
  if (!past.defined()) return added;
  if (past.rank() != 4)
    fail("input {} of shape {} is not [N, heads, length, width]", input + 3, past.shape());
  require_room(past.shape(), 2, past.shape()[2] + added.shape()[2]);
  return concat({past, added}, 2);
}

// Query i sees the keys up to past + i, which is a diagonal of its own if it is neither corner's.
void hide_later_keys(AttentionOptions& options, Index past, Index queries, Index keys) {
  options.causal = past == 0 || past + queries == keys;
  if (options.causal) {
    options.alignment = past == 0 ? CausalAlignment::upper_left : CausalAlignment::lower_right;
    return;
  }
  const Tensor seen = arange(keys) <= unsqueeze(arange(queries) + scalar(past), 1);
  Tensor& mask = options.mask;
  if (mask.defined()) checked_broadcast(mask.shape(), seen.shape());
  mask = !mask.defined()             ? seen
         : is_floating(mask.dtype()) ? where(seen, mask, -INFINITY)
                                     : seen & mask;
}

Tensors attention(const Call& call) {
  if (call[4].defined() != call[5].defined())
    fail("past_key and past_value must be given together");
  const Tensor present_key = after_past(call, 1);
  const Tensor present_value = after_past(call, 2);
  const Tensor query = in_work_dtype(in_heads(call, 0, "q_num_heads"));
  const Tensor key = in_work_dtype(present_key);
  const Tensor value = in_work_dtype(present_value);
  const Shape shape = query.shape();
  for (Shape other : {key.shape(), value.shape()}) {
    if (shape[1] % other[1] != 0)
      fail("{} heads of keys do not divide {} of queries", other[1], shape[1]);
    other[1] = shape[1];
    checked_shape(other);
    require_product_fits(shape, other, shape[2], other[2]);
    require_product_fits(shape, other, shape[2], other[3]);
  }
  const Tensor mask = call[3].defined() ? in_work_dtype(call[3]) : Tensor{};
  if (mask.defined() && mask.rank() > 0 && mask.shape()[-1] != key.shape()[2])
    fail("the mask {} does not span the keys {}", mask.shape(), key.shape());
  AttentionOptions options{
      .mask = mask,
      .scale = call.number("scale", 1 / std::sqrt(std::max(static_cast<double>(shape[3]), 1.0))),
      .enable_gqa = key.shape()[1] != shape[1] || value.shape()[1] != shape[1]};
  if (call.flag("is_causal"))
    hide_later_keys(options, call[4].defined() ? call[4].shape()[2] : 0, shape[2], key.shape()[2]);
  Tensor y = scaled_dot_product_attention(query, key, value, options);
  if (size_of(call[0].dtype()) == 2) y = y.to(call[0].dtype());
  return {out_of_heads(call, y), present_key, present_value};
}

// The cosines and sines are inputs, so the angles need not be those of `rotary_embedding`.
Tensor rotary_from_tables(const Call& call) {
  const Tensor x = in_work_dtype(call[0].rank() == 4 ? call[0] : in_heads(call, 0, "num_heads"));
  require_floating("RotaryEmbedding", x.value(), "the input");
  const Shape& shape = x.shape();
  const Index given = call.integer("rotary_embedding_dim");
  const Index width = given == 0 ? shape[3] : given;
  if (width < 0 || width > shape[3] || width % 2 != 0)
    fail("the rotated width must be even and at most {}, not {}", shape[3], width);
  const Tensor& positions = call[3];
  const auto spans_input = [&](const Shape& table) {
    return (table[0] == shape[0] || table[0] == 1) && table[1] == shape[2];
  };
  if (positions.defined() && (positions.rank() != 2 || !spans_input(positions.shape())))
    fail("position_ids {} are not [{}, {}]", positions.shape(), shape[0], shape[2]);
  checked_shape(Shape{shape[0], shape[2], width});
  const auto lined_up = [&](const Tensor& table) {
    if (table.rank() != (positions.defined() ? 2 : 3) || table.shape()[-1] != width / 2 ||
        (!positions.defined() && !spans_input(table.shape()))) {
      fail("a table of shape {} does not hold {} angles for each position of {}", table.shape(),
           width / 2, call[0].shape());
    }
    return unsqueeze(positions.defined() ? index_select(table, 0, positions) : table, 1)
        .to(x.dtype());
  };
  const Tensor cosine = lined_up(call[1]);
  const Tensor sine = lined_up(call[2]);
  const bool is_interleaved = call.flag("interleaved");
  const Tensor first = is_interleaved ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, width / 2);
  const Tensor second = is_interleaved ? slice(x, 3, 1, width, 2) : slice(x, 3, width / 2, width);
  Tensor y = stack({first * cosine - second * sine, second * cosine + first * sine},
                   is_interleaved ? 4 : 3)
                 .reshape({shape[0], shape[1], shape[2], width});
  if (width < shape[3]) y = concat({y, slice(x, 3, width, shape[3])}, 3);
  return out_of_heads(call, y.to(call[0].dtype()));
}

}  // namespace

Operators product_operators() {
  using namespace takes;
  const AttributeSpec no_softcap{"softcap", 0.0, {0.0}};
  return {
      {"Attention",
       {3, 6, 3},
       attention,
       {flag("is_causal"), integer("kv_num_heads"), integer("q_num_heads"), number("scale"),
        integer("qk_matmul_output_mode", {0}), no_softcap}},
      {"Gemm", {2, 3}, gemm, {number("alpha"), number("beta"), flag("transA"), flag("transB")}},
      {"MatMul", {2}, matrix_product},
      {"RotaryEmbedding",
       {.least = 3, .most = 4, .first_setting = 1},
       rotary_from_tables,
       {flag("interleaved"), integer("num_heads"), integer("rotary_embedding_dim")}},
  };
}

}  // namespace tare::onnx
