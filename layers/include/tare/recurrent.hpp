// Recurrent layers over sequences [batch, time, features], with PyTorch's formulas and weights.
#pragma once

#include <tare/module.hpp>
#include <vector>

namespace tare {

/// The activation of an RNN.
enum class Nonlinearity { tanh, relu };

/// What is carried from one step to the next. A part that is left out is zeros.
struct RecurrentState {
  Tensor h{};
  Tensor c{};  ///< An LSTM's cell state.
};

/// The results of a recurrent op or layer. All are differentiable.
struct RecurrentResult {
  Tensor output;         ///< h at every step, and zeros past a sequence's length.
  RecurrentState state;  ///< After each sequence's last step.
};

/// The weights of one direction of one layer. `gates` is 1 for an RNN, 3 for a GRU (r, z, n) and 4
/// for an LSTM (i, f, g, o). All but the first two may be left out.
struct RecurrentWeights {
  Tensor weight_ih{};  ///< [gates * hidden, features]
  Tensor weight_hh{};  ///< [gates * hidden, hidden]
  Tensor bias_ih{};    ///< [gates * hidden], as are the next three.
  Tensor bias_hh{};
  /// With these, each product goes through a layer norm before its bias is added.
  Tensor norm_weight_ih{};
  Tensor norm_weight_hh{};
  /// [hidden]. An LSTM with layer norm also normalizes its cell state before the tanh.
  Tensor norm_weight_c{};
  Tensor norm_bias_c{};
};

/// The settings of `rnn`, `gru` and `lstm`.
struct RecurrentOptions {
  RecurrentState state{};  ///< Before the first step: [batch, hidden].
  /// i64 [batch], each from 0 to the number of steps. What lies past a length is never read, and a
  /// sequence of length 0 keeps its initial state.
  Tensor lengths{};
  bool reverse = false;                            ///< From each sequence's last step to its first.
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< For an RNN alone.
  /// For a GRU alone. If false, the reset gate scales the state before its product, as in Cho et
  /// al. (2014) and by default in ONNX.
  bool reset_after = true;
  double eps = 1e-5;  ///< Of the layer norms.
};

/// One direction of one layer over x [batch, time, features], as one fused op. The output is
/// [batch, time, hidden]. For f16 and bf16 they work in f32. They throw if shapes or dtypes
/// disagree, or a length is out of range.
RecurrentResult rnn(const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentOptions& options = {});
RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentOptions& options = {});
RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights,
                     const RecurrentOptions& options = {});

/// The settings of an RNN, a GRU or an LSTM.
struct RecurrentLayerOptions {
  Index num_layers = 1;
  bool bias = true;
  double dropout = 0;  ///< Of each layer's output but the last one's, in training only.
  bool bidirectional = false;
  bool layer_norm = false;  ///< Inside the cell (Ba et al. 2016).
  /// These three are as in RecurrentOptions.
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  bool reset_after = true;
  double eps = 1e-5;
};

/// What a recurrent layer can take beside x.
struct RecurrentInputs {
  RecurrentState state{};  ///< [num_layers * directions, batch, hidden]
  Tensor lengths{};        ///< As in RecurrentOptions.
};

/// The slots of RecurrentWeights.
struct RecurrentParameters {
  Parameter weight_ih{};
  Parameter weight_hh{};
  Parameter bias_ih{};
  Parameter bias_hh{};
  Parameter norm_weight_ih{};
  Parameter norm_weight_hh{};
  Parameter norm_weight_c{};
  Parameter norm_bias_c{};
};

/// An RNN, a GRU or an LSTM, as PyTorch's with `batch_first=True`. It maps [batch, time, features]
/// to [batch, time, directions * hidden]. The weights' keys are PyTorch's, such as "weight_ih_l0"
/// and "bias_hh_l1_reverse".
class Recurrent : public Layer {
 public:
  /// The last layer's output, from a state of zeros.
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();

  /// The output and the final state, which has the initial one's shape:
  /// `auto [y, state] = layer(x, {.lengths = lengths})`. Throws if a shape or a length does not
  /// fit.
  RecurrentResult operator()(const Tensor& x, const RecurrentInputs& inputs) const;

  void visit(Visitor& visitor) override;

  /// For each layer, its forward direction's and then any reverse one's.
  std::vector<RecurrentParameters> weights;

 protected:
  using Op = RecurrentResult (*)(const Tensor&, const RecurrentWeights&, const RecurrentOptions&);
  Recurrent(const char* name, Op op, Index features, Index hidden,
            const RecurrentLayerOptions& options);

 private:
  Tensors initial_states(const Tensor& state, const char* name, const Tensor& x) const;
  Tensor run(const Tensor& x, const RecurrentInputs& inputs, RecurrentState* last) const;

  const char* name_;
  Op op_;
  RecurrentLayerOptions options_;
};

/// Elman's network: h = tanh(weight_ih x + bias_ih + weight_hh h + bias_hh), or the same with ReLU.
class RNN : public Recurrent {
 public:
  /// Throws unless the sizes are positive and the options suit it; so do the next two.
  RNN(Index features, Index hidden, const RecurrentLayerOptions& options = {})
      : Recurrent{"RNN", rnn, features, hidden, options} {}
};

/// Gated recurrent units.
class GRU : public Recurrent {
 public:
  GRU(Index features, Index hidden, const RecurrentLayerOptions& options = {})
      : Recurrent{"GRU", gru, features, hidden, options} {}
};

/// Long short-term memory.
class LSTM : public Recurrent {
 public:
  LSTM(Index features, Index hidden, const RecurrentLayerOptions& options = {})
      : Recurrent{"LSTM", lstm, features, hidden, options} {}
};

}  // namespace tare
