#include "lib/indexing.hpp"

#include <tare/indexing.hpp>
#include <tare/logic.hpp>
#include <tare/shaping.hpp>

#include "autograd/region.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

// An op that picks elements of x by index, and its transpose, which adds them back.
struct Lookup {
  std::string_view name;
  std::string_view backward_name;
  decltype(&raw::gather) pick;
  decltype(&raw::add_gathered) add;
  bool has_axis = true;
};

constexpr Lookup gather_lookup{"gather", "gather_backward", raw::gather, raw::add_gathered};
constexpr Lookup select_lookup{"index_select", "index_select_backward", raw::index_select,
                               raw::add_selected};
constexpr Lookup embedding_lookup{"embedding", "embedding_backward", raw::index_select,
                                  raw::add_selected, false};

Array as_indices(std::string_view op, const Tensor& indices) {
  if (!indices.defined() || (indices.dtype() != DType::i64 && indices.dtype() != DType::u8)) {
    fail("{}: the indices are {}, not integers", op, describe(indices.value()));
  }
  return indices.value().to(DType::i64);
}

Tensor look_up(const Lookup& op, const Tensor& x, int axis, const Tensor& indices);

Tensor look_up_backward(const Lookup& op, const Tensor& dy, int axis, const Tensor& indices,
                        const Shape& shape) {
  Array dx;
  op.add(dx, shape, axis, as_indices(op.name, indices), dy.value());
  const auto rule = [&op, axis, indices](const Backward& b) {
    return Tensors{look_up(op, b.dy(), axis, indices), {}};
  };
  return record(op.backward_name, std::move(dx), {dy, indices}, rule, {.saves = Saves::nothing});
}

// The rule holds the indices itself, since saving the inputs would keep x too.
Tensor look_up(const Lookup& op, const Tensor& x, int axis, const Tensor& indices) {
  const auto rule = [&op, axis, indices](const Backward& b) {
    const Shape& shape = b.input_shape(0);
    const auto whole = [&] { return look_up_backward(op, b.dy(), axis, indices, shape); };
    const auto add = [&](Array& total, const Array& dy) {
      op.add(total, shape, axis, as_indices(op.name, indices), dy);
    };
    return Tensors{region_gradient(b, 0, whole, add), {}};
  };
  return record(op.name, op.pick(op.name, x.value(), axis, as_indices(op.name, indices)),
                {x, indices}, rule,
                {.attributes = op.has_axis ? Attributes{{"axis", Index{axis}}} : Attributes{},
                 .saves = Saves::nothing});
}

}  // namespace

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  axis = resolve_axis("gather", axis, x.shape());
  const Shape shape = as_indices("gather", indices).shape();
  Tensor part = x;
  for (int other = 0; other < x.rank(); ++other) {
    if (shape.rank() != x.rank() || (other != axis && shape[other] > x.shape()[other]))
      fail("gather: indices {} do not fit shape {} outside axis {}", shape, x.shape(), axis);
    if (other != axis && shape[other] < x.shape()[other])
      part = slice(part, other, 0, shape[other]);
  }
  return look_up(gather_lookup, part, axis, indices);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& indices) {
  return look_up(select_lookup, x, resolve_axis("index_select", axis, x.shape()), indices);
}

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  if (weight.rank() != 2)
    fail("embedding: the weight is {}, not a matrix", describe(weight.value()));
  return look_up(embedding_lookup, weight, 0, indices);
}

Tensor one_hot(const Tensor& indices, Index classes, DType dtype) {
  raw::check_indices("one_hot", as_indices("one_hot", indices), classes);
  return (unsqueeze(indices.to(DType::i64), -1) == arange(classes)).to(dtype);
}

}  // namespace tare
