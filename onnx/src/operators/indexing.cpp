// ONNX's operators for indexing and ordering, and Einsum.
#include "autograd/indexing.hpp"

#include <algorithm>
#include <cmath>
#include <tare/indexing.hpp>
#include <tare/logic.hpp>
#include <tare/masks.hpp>
#include <tare/ordering.hpp>
#include <tare/shaping.hpp>
#include <tare/subscripts.hpp>

#include "lib/fail.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

const Tensor& given_indices(const Call& call) {
  if (call[1].dtype() != DType::i64)
    fail("the indices are {}, not integers", describe(call[1].value()));
  return call[1];
}

// Negative ones count from the end.
Tensor indices_along(const Call& call, int axis) {
  return wrapped_indices("its indices", given_indices(call), call[0].shape()[axis]);
}

Tensor gathered(const Call& call) {
  const int axis = call.axis(0);
  Integers sizes{call[0].shape().begin(), call[0].shape().end()};
  sizes.insert(sizes.erase(sizes.begin() + axis), call[1].shape().begin(), call[1].shape().end());
  checked_shape(sizes);
  const Tensor indices = indices_along(call, axis);
  const std::optional<Index> padding = call.node.training.padding_index;
  if (!padding || axis != 0 || call[0].rank() != 2) return index_select(call[0], axis, indices);
  return embedding(indices, call[0], {.padding_idx = padding});
}

Tensor gathered_elements(const Call& call) {
  return gather(call[0], call.axis(0), indices_along(call, call.axis(0)));
}

bool adds_updates(const Call& call) { return call.text("reduction", "none") == "add"; }

Tensor scattered_elements(const Call& call) {
  if (call[1].shape() != call[2].shape())
    fail("the indices {} and the updates {} differ in shape", call[1].shape(), call[2].shape());
  const int axis = call.axis(0);
  const Tensor indices = indices_along(call, axis);
  return adds_updates(call) ? scatter_add(call[0], axis, indices, call[2])
                            : scatter(call[0], axis, indices, call[2]);
}

// The last axis of the indices holds a position for each of the data's axes after the batch's.
struct IndexTuples {
  explicit IndexTuples(const Call& call) {
    const Shape& data = call[0].shape();
    const Tensor& indices = given_indices(call);
    const Shape& given = indices.shape();
    const Index batch = call.integer("batch_dims");
    if (batch < 0 || batch >= std::min(given.rank(), data.rank()) || given[-1] < 1 ||
        given[-1] > data.rank() - batch ||
        !std::equal(given.begin(), given.begin() + batch, data.begin()))
      fail("indices {} do not fit shape {} with {} batch axes", given, data, batch);
    Integers sizes{given.begin(), given.end() - 1};
    sizes.insert(sizes.end(), data.begin() + batch + given[-1], data.end());
    shape = checked_shape(sizes);
    for (int axis = 0; axis < batch; ++axis) {
      Integers lined_up(given.rank() - 1 - axis, 1);
      lined_up[0] = data[axis];
      subscripts.emplace_back(arange(data[axis]).reshape(lined_up));
    }
    for (Index i = 0; i < given[-1]; ++i) subscripts.emplace_back(indices[{ellipsis, i}]);
  }

  std::vector<Subscript> subscripts;
  Shape shape;  // of what they pick
};

Tensor gathered_tuples(const Call& call) { return call[0][IndexTuples{call}.subscripts]; }

Tensor scattered_tuples(const Call& call) {
  const IndexTuples tuples{call};
  if (call[2].shape() != tuples.shape)
    fail("the updates have shape {}, but the indices pick {}", call[2].shape(), tuples.shape);
  return index_put(call[0], tuples.subscripts, call[2], {.accumulate = adds_updates(call)});
}

// The condition may be shorter than the axis, or longer if the rest of it is false.
Tensor compressed(const Call& call) {
  if (call[1].dtype() != DType::boolean || call[1].rank() != 1)
    fail("the condition is {}, not a list of booleans", describe(call[1].value()));
  const Tensor positions = nonzero(call[1])[{range(), 0}];
  if (call.find<Index>("axis") != nullptr) return index_select(call[0], call.axis(0), positions);
  return index_select(call[0].reshape({call[0].size()}), 0, positions);
}

Tensor nonzero_indices(const Call& call) {
  checked_shape(Integers{call[0].rank(), call[0].size()});
  return transpose(nonzero(call[0]));
}

Tensor infinite_elements(const Call& call) {
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (negative && positive) return isinf(call[0]);
  return call[0] == (negative ? -INFINITY : positive ? INFINITY : NAN);  // which nothing equals
}

// A setting that is an attribute in some opsets, and an input of one integer in others.
Index one_integer(const Call& call, std::string_view name, std::size_t input) {
  if (!call[input].defined()) return call.integer(name);
  const Integers given = call.integers_in(input);
  if (given.size() != 1) fail("{} is {}, not one value", name, describe(call[input].value()));
  return given[0];
}

Tensors top_elements(const Call& call) {
  if (call[1].defined() == (call.find<Index>("k") != nullptr)) fail("it needs exactly one k");
  const auto [values, indices] =
      topk(call[0], one_integer(call, "k", 1), call.axis(-1), {call.flag("largest", true)});
  return {values, indices};
}

Tensor kept_triangle(const Call& call) {
  return (call.flag("upper", true) ? triu : tril)(call[0], one_integer(call, "k", 1));
}

Tensor summed_products(const Call& call) {
  return einsum_within(most_elements, call.text("equation", ""), call.inputs);
}

}  // namespace

Operators indexing_operators() {
  using namespace takes;
  const AttributeSpec axis = integer("axis");
  const AttributeSpec reduction = text("reduction", {"none", "add"}).from(16);
  return {
      {"Compress", {2}, compressed, {axis}},
      {"Einsum", {1, any_number}, summed_products, {text("equation", {}).required()}},
      {"Gather", {2}, gathered, {axis}},
      {"GatherElements", {2}, gathered_elements, {axis}},
      {"GatherND", {2}, gathered_tuples, {integer("batch_dims").from(12)}},
      {"IsInf", {1}, infinite_elements, {flag("detect_negative"), flag("detect_positive")}},
      {"NonZero", {.first_setting = 0}, nonzero_indices},
      {"Scatter", {3}, scattered_elements, {axis}},
      {"ScatterElements", {3}, scattered_elements, {axis, reduction}},
      {"ScatterND", {3}, scattered_tuples, {reduction}},
      {"TopK",
       {1, 2, 2},
       top_elements,
       {axis, integer("k").until(9), flag("largest").from(11), flag("sorted").from(11)}},
      {"Trilu", {1, 2}, kept_triangle, {flag("upper")}},
  };
}

}  // namespace tare::onnx
