// The fused ops rnn, gru and lstm, and their definition.
#include <tare/arithmetic.hpp>
#include <tare/linear_ops.hpp>
#include <tare/logic.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/norms.hpp>
#include <tare/recurrent.hpp>
#include <tare/shaping.hpp>

#include "autograd/casting.hpp"
#include "autograd/fused.hpp"
#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/recurrent.hpp"

namespace tare {
namespace {

using raw::RecurrentCell;
using raw::RecurrentInput;

// One step in ordinary ops.
struct PlainCell {
  const Tensors& in;
  const raw::RecurrentSettings& settings;
  Index width = in[RecurrentInput::weight_hh].shape()[1];

  // Of x (side 0) or of the state (side 1), to `count` gates from `first` on.
  Tensor project(const Tensor& x, int side, Index first, Index count) const {
    const auto part = [&](int input) {
      const Tensor& all = in[input + side];
      return all.defined() ? slice(all, 0, first * width, (first + count) * width) : all;
    };
    const Tensor weight = part(RecurrentInput::weight_ih);
    const Tensor bias = part(RecurrentInput::bias_ih);
    const Tensor gamma = part(RecurrentInput::norm_weight_ih);
    return gamma.defined() ? layer_norm(linear(x, weight), gamma, bias, {.eps = settings.eps})
                           : linear(x, weight, bias);
  }

  Tensors gates(const Tensor& x, const Tensor& h, Index count) const {
    return split(project(x, 0, 0, count) + project(h, 1, 0, count), width, 1);
  }

  RecurrentState operator()(const Tensor& x, const RecurrentState& state) const {
    const Tensor& h = state.h;
    if (settings.cell == RecurrentCell::lstm) {
      const Tensors ifgo = gates(x, h, 4);
      const Tensor c = sigmoid(ifgo[1]) * state.c + sigmoid(ifgo[0]) * tanh(ifgo[2]);
      const Tensor& gamma = in[RecurrentInput::norm_weight_c];
      const Tensor& beta = in[RecurrentInput::norm_bias_c];
      const Tensor seen = gamma.defined() ? layer_norm(c, gamma, beta, {.eps = settings.eps}) : c;
      return {sigmoid(ifgo[3]) * tanh(seen), c};
    }
    if (settings.cell == RecurrentCell::gru) {
      const Tensors rz = gates(x, h, 2);
      const Tensor r = sigmoid(rz[0]);
      const Tensor u = settings.reset_after ? r * project(h, 1, 2, 1) : project(r * h, 1, 2, 1);
      const Tensor n = tanh(project(x, 0, 2, 1) + u);
      return {n + sigmoid(rz[1]) * (h - n)};
    }
    const Tensor total = gates(x, h, 1)[0];
    return {settings.cell == RecurrentCell::relu ? relu(total) : tanh(total)};
  }
};

Tensors recurrent_definition(Tensors in, const raw::RecurrentSettings& settings) {
  const MixedPrecision full_precision{DType::f32};
  const DType dtype = in[0].dtype();
  for (Tensor& x : in) {
    if (x.defined() && is_floating(x.dtype())) x = x.to(work_dtype(dtype));
  }
  const PlainCell cell{in, settings};
  const Shape shape = in[0].shape();
  const Index steps = shape[1];
  const auto initial = [&](int i) {
    return in[i].defined() ? in[i] : zeros({shape[0], cell.width}, work_dtype(dtype));
  };
  RecurrentState state{initial(RecurrentInput::h0), initial(RecurrentInput::c0)};
  const Tensor& given = in[RecurrentInput::lengths];
  const Tensor lengths =
      unsqueeze(given.defined() ? given : broadcast_to(scalar(steps), {shape[0]}), 1);

  Tensors outputs(steps);
  for (Index step = 0; step < steps; ++step) {
    const Index t = settings.reverse ? steps - 1 - step : step;
    const Tensor is_running = lengths > static_cast<double>(t);
    const RecurrentState next =
        cell(where(is_running, squeeze(slice(in[0], 1, t, t + 1), 1), 0), state);
    outputs[t] = where(is_running, next.h, 0);
    state.h = where(is_running, next.h, state.h);
    if (next.c.defined()) state.c = where(is_running, next.c, state.c);
  }
  const Tensor y = steps > 0 ? stack(outputs, 1) : zeros({shape[0], 0, cell.width}, dtype);
  Tensors results{y.to(dtype), state.h.to(dtype)};
  if (settings.cell == RecurrentCell::lstm) results.push_back(state.c.to(dtype));
  return results;
}

Attributes recurrent_attributes(const raw::RecurrentSettings& settings, bool has_norms) {
  Attributes attributes{{"reverse", settings.reverse}};
  if (settings.cell == RecurrentCell::relu) attributes.push_back(attribute("nonlinearity", "relu"));
  if (!settings.reset_after) attributes.push_back({"reset_after", false});
  if (has_norms) attributes.push_back({"eps", settings.eps});
  return attributes;
}

Rule recurrent_rule(const raw::RecurrentSettings& settings, raw::Recurred result) {
  return [settings, result = std::move(result)](const Backward& b) {
    const bool is_lstm = settings.cell == RecurrentCell::lstm;
    raw::RecurrentOperands operands;
    std::bitset<RecurrentInput::count> wanted;
    for (int i = 0; i < RecurrentInput::count; ++i) {
      operands[i] = b.input(i).value();
      wanted[i] = b.needs(i);
    }
    const raw::RecurrentOperands d = raw::recur_backward(
        operands, settings, result,
        {b.dy(0).value(), b.dy(1).value(), is_lstm ? b.dy(2).value() : Array{}}, wanted);
    Tensors gradients{d.begin(), d.end()};
    if (!is_recording()) return gradients;
    const bool has_norms = operands[RecurrentInput::norm_weight_ih].defined();
    record_gradients(
        {op_of(settings.cell), recurrent_attributes(settings, has_norms), is_lstm ? 3 : 2,
         [settings](const Tensors& in) { return recurrent_definition(in, settings); }},
        b, gradients);
    return gradients;
  };
}

RecurrentResult fused_recurrence(RecurrentCell cell, const Tensor& x, const RecurrentWeights& w,
                                 const RecurrentOptions& options) {
  const std::string_view op = op_of(cell);
  if (options.nonlinearity == Nonlinearity::relu && cell != RecurrentCell::relu)
    fail("{}: only an RNN has a choice of nonlinearity", op);
  if (!options.reset_after && cell != RecurrentCell::gru)
    fail("{}: reset_after is false, but only a GRU has a reset gate", op);
  Tensors inputs{x,
                 w.weight_ih,
                 w.weight_hh,
                 w.bias_ih,
                 w.bias_hh,
                 w.norm_weight_ih,
                 w.norm_weight_hh,
                 w.norm_weight_c,
                 w.norm_bias_c,
                 options.state.h,
                 options.state.c,
                 options.lengths};
  raw::RecurrentOperands operands;
  for (int i = 0; i < RecurrentInput::count; ++i) {
    if (i != RecurrentInput::lengths) inputs[i] = narrowed(inputs[i]);
    operands[i] = inputs[i].value();
  }
  const raw::RecurrentSettings settings{cell, options.reverse, options.reset_after, options.eps};
  raw::Recurred result = raw::recur(operands, settings, is_recording());

  std::vector<Array> values;
  for (const Array* value : {&result.outputs.y, &result.outputs.h, &result.outputs.c}) {
    if (value->defined()) values.push_back(value->to(inputs[0].dtype()));
  }
  Tensors outputs =
      record(op, values, inputs, recurrent_rule(settings, std::move(result)),
             {.attributes = recurrent_attributes(settings, w.norm_weight_ih.defined()),
              .saves = Saves::inputs,
              .fills_unused_dy = false});
  outputs.resize(3);
  return {outputs[0], {outputs[1], outputs[2]}};
}

}  // namespace

RecurrentResult rnn(const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentOptions& options) {
  const bool is_relu = options.nonlinearity == Nonlinearity::relu;
  return fused_recurrence(is_relu ? RecurrentCell::relu : RecurrentCell::tanh, x, weights, options);
}

RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentOptions& options) {
  return fused_recurrence(RecurrentCell::gru, x, weights, options);
}

RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights,
                     const RecurrentOptions& options) {
  return fused_recurrence(RecurrentCell::lstm, x, weights, options);
}

}  // namespace tare
