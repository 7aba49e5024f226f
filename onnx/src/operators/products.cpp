// Matrix products and attention.
#include <algorithm>
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/attention.hpp>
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

Tensor attention(const Call& call) {
  const auto wide = [](const Tensor& x) { return size_of(x.dtype()) == 2 ? x.to(DType::f32) : x; };
  const Tensor query = wide(in_heads(call, 0, "q_num_heads"));
  const Tensor key = wide(in_heads(call, 1, "kv_num_heads"));
  const Tensor value = wide(in_heads(call, 2, "kv_num_heads"));
  const Shape shape = query.shape();
  for (Shape other : {key.shape(), value.shape()}) {
    if (shape[1] % other[1] != 0)
      fail("{} heads of keys do not divide {} of queries", other[1], shape[1]);
    other[1] = shape[1];
    checked_shape(other);
    require_product_fits(shape, other, shape[2], other[2]);
    require_product_fits(shape, other, shape[2], other[3]);
  }
  const Tensor mask = wide(call[3]);
  if (mask.defined() && mask.rank() > 0 && mask.shape()[-1] != key.shape()[2])
    fail("the mask {} does not span the keys {}", mask.shape(), key.shape());
  AttentionOptions options{
      .causal = call.flag("is_causal"),
      .mask = mask,
      .scale = call.number("scale", 1 / std::sqrt(std::max(static_cast<double>(shape[3]), 1.0))),
      .enable_gqa = key.shape()[1] != shape[1] || value.shape()[1] != shape[1]};
  if (options.causal) options.alignment = CausalAlignment::upper_left;
  Tensor y = scaled_dot_product_attention(query, key, value, options);
  if (size_of(call[0].dtype()) == 2) y = y.to(call[0].dtype());
  if (call[0].rank() == 4) return y;
  return transpose(y, 1, 2).reshape({shape[0], shape[2], shape[1] * y.shape()[3]});
}

}  // namespace

Operators product_operators() {
  using namespace takes;
  const AttributeSpec no_softcap{"softcap", 0.0, {0.0}};
  return {
      {"Attention",
       {3, 4},
       attention,
       {flag("is_causal"), integer("kv_num_heads"), integer("q_num_heads"), number("scale"),
        integer("qk_matmul_output_mode", {0}), no_softcap}},
      {"Gemm", {2, 3}, gemm, {number("alpha"), number("beta"), flag("transA"), flag("transB")}},
      {"MatMul", {2}, matrix_product},
  };
}

}  // namespace tare::onnx
