// ONNX's operators for recurrent layers.
#include <tare/indexing.hpp>
#include <tare/recurrent.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"
#include "onnx/gate_order.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

class RecurrentNode {
 public:
  RecurrentNode(const Call& call, raw::RecurrentCell cell) : call_{call}, cell_{cell} {
    if (call[peepholes].defined()) fail("peepholes (input P) are not supported");
    if (call[x].rank() != 3 || call[r].rank() != 3)
      fail("X is {} and R is {}, but both must have 3 axes", call[x].shape(), call[r].shape());
    hidden_ = call[r].shape()[2];
    if (const Index said = call.integer("hidden_size", hidden_); said != hidden_ || hidden_ == 0)
      fail("hidden_size is {}, and R is {}", said, call[r].shape());
    const Index batch = call[x].shape()[is_batch_first_ ? 0 : 1];
    const Index gates = gates_of(cell) * hidden_;
    require_shape(w, "W", {directions_, gates, call[x].shape()[2]});
    require_shape(r, "R", {directions_, gates, hidden_});
    require_shape(b, "B", {directions_, 2 * gates});
    const Shape state =
        is_batch_first_ ? Shape{batch, directions_, hidden_} : Shape{directions_, batch, hidden_};
    require_shape(initial_h, "initial_h", state);
    require_shape(initial_c, "initial_c", state);
    checked_shape(Shape{call[x].shape()[0], call[x].shape()[1], directions_, gates});
  }

  Tensors run(decltype(&rnn) op) const {
    const Tensor sequences = is_batch_first_ ? call_[x] : transpose(call_[x], 0, 1);
    Tensors parts[3];
    for (Index d = 0; d < directions_; ++d) {
      const auto [y, state] = op(sequences, weights_of(d), options_of(d));
      parts[0].push_back(is_batch_first_ ? y : transpose(y, 0, 1));
      parts[1].push_back(state.h);
      parts[2].push_back(state.c);
    }
    Tensors results(3);
    for (std::size_t i = 0; i < 3; ++i) {
      const int axis = state_axis() + (i == 0 ? 1 : 0);
      if (call_.wants(i))
        results[i] = directions_ == 1 ? unsqueeze(parts[i][0], axis) : stack(parts[i], axis);
    }
    return results;
  }

 private:
  enum : std::size_t { x, w, r, b, sequence_lens, initial_h, initial_c, peepholes };

  int state_axis() const { return is_batch_first_ ? 1 : 0; }

  void require_shape(std::size_t input, std::string_view name, const Shape& shape) const {
    if (call_[input].defined() && call_[input].shape() != shape)
      fail("{} is {}, but must be {}", name, call_[input].shape(), shape);
  }

  Tensor of_direction(std::size_t input, Index d, int axis = 0) const {
    const Tensor& all = call_[input];
    if (!all.defined()) return all;
    return squeeze(directions_ == 1 ? all : slice(all, axis, d, d + 1), axis);
  }

  RecurrentWeights weights_of(Index d) const {
    const Tensor rows = tensor(gate_rows(cell_, hidden_, false));
    const auto reordered = [&](const Tensor& given) { return index_select(given, 0, rows); };
    RecurrentWeights weights{reordered(of_direction(w, d)), reordered(of_direction(r, d))};
    if (!call_[b].defined()) return weights;
    const Tensors biases = split(of_direction(b, d), rows.size());
    weights.bias_ih = reordered(biases[0]);
    weights.bias_hh = reordered(biases[1]);
    return weights;
  }

  RecurrentOptions options_of(Index d) const {
    const auto* const activations = call_.find<Names>("activations");
    const bool is_relu =
        activations != nullptr && (d == 0 ? activations->front() : activations->back()) == "Relu";
    return {{of_direction(initial_h, d, state_axis()), of_direction(initial_c, d, state_axis())},
            call_[sequence_lens],
            d == 1 || direction_ == "reverse",
            is_relu ? Nonlinearity::relu : Nonlinearity::tanh,
            cell_ != raw::RecurrentCell::gru || call_.flag("linear_before_reset")};
  }

  const Call& call_;
  raw::RecurrentCell cell_;
  std::string direction_ = call_.text("direction", "forward");
  Index directions_ = direction_ == "bidirectional" ? 2 : 1;
  bool is_batch_first_ = call_.flag("layout");
  Index hidden_ = 0;
};

// None of the activations takes an alpha or a beta.
Operator recurrent_operator(std::string_view name, raw::RecurrentCell cell, decltype(&rnn) op,
                            std::initializer_list<Names> activations,
                            std::vector<AttributeSpec> attributes) {
  using namespace takes;
  attributes.insert(attributes.end(),
                    {{"activations", Names{}, {activations.begin(), activations.end()}},
                     {"activation_alpha", Floats{}},
                     {"activation_beta", Floats{}},
                     text("direction", {"forward", "reverse", "bidirectional"}),
                     integer("hidden_size"),
                     flag("layout").from(14)});
  return {name, cell == raw::RecurrentCell::lstm ? Arity{3, 8, 3} : Arity{3, 6, 2},
          [=](const Call& call) {
            return RecurrentNode{call, cell}.run(op);
          },
          attributes};
}

}  // namespace

Operators recurrent_operators() {
  using raw::RecurrentCell;
  return {
      recurrent_operator("GRU", RecurrentCell::gru, gru,
                         {Names{"Sigmoid", "Tanh"}, Names{"Sigmoid", "Tanh", "Sigmoid", "Tanh"}},
                         {takes::flag("linear_before_reset")}),
      recurrent_operator("LSTM", RecurrentCell::lstm, lstm,
                         {Names{"Sigmoid", "Tanh", "Tanh"},
                          Names{"Sigmoid", "Tanh", "Tanh", "Sigmoid", "Tanh", "Tanh"}},
                         {takes::integer("input_forget", {0})}),
      recurrent_operator("RNN", RecurrentCell::tanh, rnn,
                         {Names{"Tanh"}, Names{"Relu"}, Names{"Tanh", "Tanh"},
                          Names{"Relu", "Relu"}, Names{"Tanh", "Relu"}, Names{"Relu", "Tanh"}},
                         {})};
}

}  // namespace tare::onnx
