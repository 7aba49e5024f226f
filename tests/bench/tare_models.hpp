// The models of models.py, in tare.
#pragma once

#include <memory>
#include <tare/tare.hpp>

#include "protocol.hpp"

namespace tare::models {

struct Skip : Layer {
  explicit Skip(const Sequential& inner) : body{inner} {}
  Tensor forward(const Tensor& x) const override { return concat({body(x), x}, 1); }
  void visit(Visitor& visitor) override { visitor("body", body); }
  Sequential body;
};

struct Positions : Embedding {
  using Embedding::Embedding;
  Tensor forward(const Tensor& x) const override {
    return x + Embedding::forward(arange(x.shape()[1]));
  }
};

struct UnrolledLstm : Layer {
  UnrolledLstm(Index in, Index width) : input{in, 4 * width}, hidden{width, 4 * width} {}
  Tensor forward(const Tensor& x) const override {
    const Index width = hidden.weight.shape()[1];
    const Tensor steps = input(x);
    Tensor h = zeros({x.shape()[1], width});
    Tensor c = h;
    for (Index t = 0; t < x.shape()[0]; ++t) {
      const Tensors gates = split(hidden(h) + squeeze(slice(steps, 0, t, t + 1), 0), width, 1);
      c = sigmoid(gates[0]) * tanh(gates[2]) + sigmoid(gates[1]) * c;
      h = sigmoid(gates[3]) * tanh(c);
    }
    return h;
  }
  void visit(Visitor& visitor) override {
    visitor("input", input);
    visitor("hidden", hidden);
  }
  Linear input;
  Linear hidden;
};

inline Tensor upsample(const Tensor& x) {
  return resize(x, {2 * x.shape()[2], 2 * x.shape()[3]}, {.mode = ResizeMode::bilinear});
}

inline Sequential build(const Json& layers) {
  Sequential model;
  for (const Json& layer : layers) {
    const auto is = [&](const char* name) { return layer[0] == name; };
    const auto n = [&](int i) { return layer[i].get<Index>(); };
    if (is("conv2d"))
      model.add(Conv2d{
          n(1), n(2), n(3), {.stride = n(4), .padding = n(3) / 2, .groups = n(5), .bias = false}});
    if (is("conv1d"))
      model.add(Conv1d{n(1), n(2), n(3), {.padding = n(3) / 2 * n(4), .dilation = n(4)}});
    if (is("conv_transpose")) model.add(ConvTranspose2d{n(1), n(2), 2, {.stride = 2}});
    if (is("linear")) model.add(Linear{n(1), n(2)});
    if (is("embedding")) model.add(Embedding{n(1), n(2)});
    if (is("positions")) model.add(Positions{n(1), n(2)});
    if (is("lstm")) model.add(UnrolledLstm{n(1), n(2)});
    if (is("attention"))
      model.add(
          MultiheadAttention{n(1), n(2), {.causal = true, .dropout = layer[3].get<double>()}});
    if (is("batch_norm")) model.add(BatchNorm{n(1)});
    if (is("instance_norm")) model.add(InstanceNorm{n(1)});
    if (is("group_norm")) model.add(GroupNorm{n(1), n(2)});
    if (is("layer_norm")) model.add(LayerNorm{n(1)});
    if (is("relu")) model.add(ReLU{});
    if (is("leaky_relu")) model.add(LeakyReLU{});
    if (is("gelu")) model.add(GELU{});
    if (is("silu")) model.add(SiLU{});
    if (is("tanh")) model.add(Tanh{});
    if (is("dropout")) model.add(Dropout{layer[1].get<double>()});
    if (is("flatten")) model.add(Flatten{});
    if (is("max_pool")) model.add(MaxPool2d{2});
    if (is("global_pool")) model.add(GlobalAvgPool{});
    if (is("upsample")) model.add(FunctionLayer<upsample>{});
    if (is("residual")) model.add(Residual{build(layer[1])});
    if (is("skip")) model.add(Skip{build(layer[1])});
  }
  return model;
}

inline Tensor oscillator_loss(const Sequential& model, const Tensor& points) {
  Tape second;
  Tape first;
  const Tensor x = first.watch(second.watch(points));
  const Tensor u = model(x);
  return mean(square(second.gradient(sum(first.gradient(sum(u), x)), x) + u));
}

// It writes the data, and the first weights in their order, for the peers.
inline std::function<Tensors()> training(const Json& request) {
  manual_seed(0);
  const Sequential model = build(request["layers"]);
  const Shape shape = request["x"].get<std::vector<Index>>();
  const Tensor x = request["symbols"] > 0 ? randint(0, request["symbols"], shape) : randn(shape);
  const Tensor labels = randint(0, request["classes"], request["labels"].get<std::vector<Index>>());
  const Parameters parameters = model.parameters();

  Safetensors file;
  for (const auto& [name, parameter] : parameters) {
    if (parameter.trainable()) file.arrays[std::to_string(file.arrays.size())] = parameter.value();
  }
  file.arrays.insert({{"x", x.value()}, {"labels", labels.value()}});
  write_safetensors(file, request["file"].get<std::string>());

  const Layout layout = request["class_axis"] == 1 ? Layout::nchw : Layout::nhwc;
  return [=, optimizer = std::make_shared<AdamW>(parameters)] {
    Tape tape;
    const Tensor loss = labels.rank() == 0 ? oscillator_loss(model, x)
                                           : cross_entropy(model(x), labels, {.layout = layout});
    optimizer->step(tape.gradient(loss, parameters));
    return Tensors{loss};
  };
}

}  // namespace tare::models
