// The higher derivatives of layer and RMS norm, as one op whose gradients are the same op again.
// Its inputs are x, and then the values and the scale of each direction; its outputs are gradients,
// by those inputs, of the sum that kernels::RowDerivative describes.
#include "row_derivatives.hpp"

#include <algorithm>
#include <tare/arithmetic.hpp>
#include <tare/shaping.hpp>

#include "kernels/row_derivative.hpp"
#include "launch.hpp"

namespace tare {
namespace {

struct RowStatistics {
  std::string op;
  Array mean;  // empty for RMS norm
  Array rstd;
};

// A gradient for each input that is wanted, and an empty one for the others.
std::vector<Array> derivative_kernel(const RowStatistics& rows, const Tensors& inputs,
                                     const std::vector<bool>& is_wanted) {
  const Array& x = inputs[0].value();
  std::vector<Array> gradients(inputs.size());
  const auto room_for = [&](std::size_t i) -> void* {
    if (!is_wanted[i]) return nullptr;
    gradients[i] = Array::uninitialized(inputs[i].shape(), x.dtype());
    return gradients[i].writable_data();
  };
  std::vector<kernels::Direction> directions;
  for (std::size_t i = 1; i < inputs.size(); i += 2) {
    directions.push_back(
        {inputs[i].value().data(), inputs[i + 1].value().data(), room_for(i), room_for(i + 1)});
  }
  const kernels::RowDerivative derivative{.dtype = x.dtype(),
                                          .rows = rows.rstd.size(),
                                          .length = x.size() / rows.rstd.size(),
                                          .x = x.data(),
                                          .mean = span_of(rows.mean).data(),
                                          .rstd = span_of(rows.rstd).data(),
                                          .directions = directions.data(),
                                          .order = static_cast<int>(directions.size()),
                                          .dx = room_for(0)};
  with_resources(rows.op, x.shape(), kernels::backward_scratch(derivative, num_threads()),
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   return kernels::backward(derivative, scratch, threads);
                 });
  return gradients;
}

Tensors record_derivative(const RowStatistics& rows, const Tensors& inputs,
                          const std::vector<Array>& gradients);

// The gradients of Σ cotangent * (the gradient by input `by`). The sum is linear in the values and
// in the scale of a direction, so there the cotangent takes that input's place; for x it is one
// more direction.
Tensors through_output(const RowStatistics& rows, const Backward& b, int count, int by,
                       const Tensor& cotangent) {
  Tensors inputs;
  std::vector<bool> is_wanted;
  for (int i = 0; i < count; ++i) {
    const bool is_replaced = i == by && by > 0;
    inputs.push_back(is_replaced ? cotangent : b.input(i));
    is_wanted.push_back(!is_replaced && b.needs(i));
  }
  if (std::find(is_wanted.begin(), is_wanted.end(), true) == is_wanted.end())
    return Tensors(inputs.size());
  if (by == 0) inputs.insert(inputs.end(), {cotangent, Tensor{}});
  is_wanted.resize(inputs.size());
  return record_derivative(rows, inputs, derivative_kernel(rows, inputs, is_wanted));
}

Tensors record_derivative(const RowStatistics& rows, const Tensors& inputs,
                          const std::vector<Array>& gradients) {
  const int count = static_cast<int>(inputs.size());
  std::vector<int> produced;
  std::vector<Array> values;
  for (int i = 0; i < count; ++i) {
    if (!gradients[i].defined()) continue;
    produced.push_back(i);
    values.push_back(gradients[i]);
  }
  const auto rule = [rows, count, produced](const Backward& b) {
    Tensors totals(count);
    for (int output = 0; output < std::ssize(produced); ++output) {
      const Tensors terms = through_output(rows, b, count, produced[output], b.dy(output));
      for (int i = 0; i < count; ++i) {
        if (terms[i].defined()) totals[i] = totals[i].defined() ? totals[i] + terms[i] : terms[i];
      }
    }
    return totals;
  };
  Tensors result(inputs.size());
  if (values.empty()) return result;
  const Tensors outputs = record(rows.op, values, inputs, rule, {.saves = Saves::inputs});
  for (std::size_t i = 0; i < produced.size(); ++i) result[produced[i]] = outputs[i];
  return result;
}

}  // namespace

// The backward pass is the case of one direction, dy * gamma.
Tensors record_row_gradients(const FusedNorm& call, const Array& mean, const Array& rstd,
                             const Backward& b, const Tensors& gradients) {
  const RowStatistics rows{std::string{call.op} + "_backward", mean, rstd};
  const Tensors recorded = record_derivative(rows, {b.input(0), b.dy(), b.input(1)},
                                             {gradients[0].value(), {}, gradients[1].value()});
  const auto repeat = [](const Backward& sum) {
    return Tensors{broadcast_to(sum.dy(), sum.input_shape(0))};
  };
  return {recorded[0], recorded[2],
          gradients[2].defined()
              ? record(rows.op, gradients[2].value(), {b.dy()}, repeat, {.saves = Saves::nothing})
              : Tensor{}};
}

}  // namespace tare
