// Attention in ONNX's older operators, which more runtimes have than its own.
#include <cmath>
#include <tare/arithmetic.hpp>

#include "lib/storage.hpp"
#include "translation.hpp"

namespace tare::onnx {
namespace {

class AttentionWriter {
 public:
  explicit AttentionWriter(Translation& translation)
      : t_{translation},
        dtype_{t_.result().dtype},
        wide_{work_dtype(dtype_)},
        heads_{t_.find<Index>("heads") != nullptr ? t_.get<Index>("heads") : 0} {}

  void write() {
    const bool is_joined = !t_.has(1);
    const Names inputs =
        is_joined ? t_.nodes("Split", {t_.in(0), t_.integers(Integers(3, t_.result().shape[2]))},
                             {{"axis", Index{2}}}, 3)
                  : Names{t_.in(0), t_.in(1), t_.in(2)};
    const auto shape_of = [&](std::size_t i) {
      return is_joined ? t_.result().shape : t_.input(i).shape;
    };
    const auto operand = [&](std::size_t i) {
      return in_heads(t_.cast(inputs[i], dtype_, wide_), shape_of(i), i == 1);
    };
    const Index width = std::max<Index>(shape_of(0)[-1] / std::max<Index>(heads_, 1), 1);
    const auto* const scale = t_.find<double>("scale");
    const std::string query = t_.node(
        "Mul", {operand(0),
                number(scale != nullptr ? *scale : 1 / std::sqrt(static_cast<double>(width)))});
    const std::string weights =
        weights_of(t_.node("MatMul", {query, operand(1)}), shape_of(0)[-2], shape_of(1)[-2]);
    std::string y = t_.node("MatMul", {weights, operand(2)});
    if (heads_ > 0) y = t_.shaped("Reshape", permuted(y, {0, 2, 1, 3}), t_.result().shape);
    t_.give(t_.cast(y, wide_, dtype_));
  }

 private:
  std::string number(double value) { return t_.constant(full({}, value, wide_)); }

  std::string permuted(const std::string& x, const Integers& order) {
    return t_.node("Transpose", {x}, {{"perm", order}});
  }

  // As [..., heads, length, width] with the query's heads, or with the last two axes swapped.
  std::string in_heads(std::string x, const Shape& shape, bool transposed) {
    if (heads_ > 0) {
      return permuted(t_.shaped("Reshape", x, {shape[0], shape[1], heads_, shape[2] / heads_}),
                      transposed ? Integers{0, 2, 3, 1} : Integers{0, 2, 1, 3});
    }
    if (t_.find<bool>("enable_gqa") != nullptr && shape[-3] != t_.input(0).shape[-3]) {
      const Index heads = t_.input(0).shape[-3];
      Integers sources;
      for (Index head = 0; head < heads; ++head) sources.push_back(head * shape[-3] / heads);
      x = t_.node("Gather", {x, t_.integers(sources)}, {{"axis", Index{-3}}});
    }
    Integers order = arange(shape.rank()).to_vector<Index>();
    std::swap(order[order.size() - 1], order[order.size() - 2]);
    return transposed ? permuted(x, order) : x;
  }

  std::string weights_of(std::string scores, Index queries, Index keys) {
    const auto hide_unless = [&](const std::string& allowed) {
      return t_.node("Where", {allowed, scores, number(-INFINITY)});
    };
    if (t_.has(3)) {
      const DType mask = t_.input(3).dtype;
      scores = is_floating(mask) ? t_.node("Add", {scores, t_.cast(t_.in(3), mask, wide_)})
                                 : hide_unless(t_.in(3));
    }
    const auto* const alignment = t_.find<std::string>("alignment");
    const Index offset = alignment != nullptr && *alignment == "lower_right" ? keys - queries : 0;
    if (t_.get<bool>("causal")) {
      const Tensor last = (arange(queries) + scalar(offset)).reshape({queries, 1});
      scores = hide_unless(t_.node("LessOrEqual", {t_.constant(arange(keys)), t_.constant(last)}));
    }
    std::string fully_masked;
    const auto zeroed = [&](const std::string& x) {
      return fully_masked.empty() ? x : t_.node("Where", {fully_masked, number(0), x});
    };
    if (t_.has(3) || offset < 0) {
      const std::string largest = t_.node("ReduceMax", {scores, t_.integers({-1})});
      fully_masked = t_.node("Equal", {largest, number(-INFINITY)});
    }
    std::string weights = zeroed(t_.node("Softmax", {zeroed(scores)}, {{"axis", Index{-1}}}));
    const auto* const p = t_.find<double>("dropout");
    if (p == nullptr) return weights;
    return t_.node("Dropout", {weights, number(*p), t_.constant(scalar(true))});
  }

  Translation& t_;
  DType dtype_;
  DType wide_;
  Index heads_;
};

}  // namespace

Forms attention_forms() {
  return {{"scaled_dot_product_attention", [](Translation& t) { AttentionWriter{t}.write(); }}};
}

}  // namespace tare::onnx
