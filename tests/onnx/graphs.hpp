// Making small ONNX files.
#pragma once

#include "onnx/graph.hpp"
#include "support/testing.hpp"

using onnx::Graph, onnx::Integers, onnx::Node;
using Stored = std::map<std::string, Tensor>;

/// From "x", of any shape, to "y".
inline Graph graph_of(std::vector<Node> nodes, const Stored& stored = {}, Index opset = 21) {
  Graph graph{opset, std::move(nodes)};
  for (const auto& [name, value] : stored) graph.initializers.push_back({name, value.value()});
  graph.inputs.push_back({"x"});
  graph.outputs.push_back({"y"});
  return graph;
}

inline onnx::Model loaded(const Graph& graph) {
  const Folder folder;
  onnx::write_graph(graph, folder / "model.onnx");
  return onnx::load(folder / "model.onnx");
}

/// One node on x and then `others`, of which an empty one is left out.
inline Tensor result_of(const std::string& op, const Tensor& x, const Tensors& others = {},
                        const onnx::Settings& attributes = {}, Index opset = 21) {
  Node node{op, {"x"}, {"y"}, attributes};
  Stored stored;
  for (const Tensor& other : others) {
    node.inputs.push_back(other.defined() ? std::to_string(node.inputs.size()) : "");
    if (other.defined()) stored[node.inputs.back()] = other;
  }
  Graph graph = graph_of({node}, stored, opset);
  graph.inputs[0].dtype = x.dtype();
  return loaded(graph)(x);
}

inline std::set<std::string> names_of(const Parameters& parameters) {
  std::set<std::string> names;
  for (const NamedParameter& named : parameters) names.insert(named.name);
  return names;
}

/// Conv, batch norm, ReLU, dropout, pooling and Gemm, from [N, 1, 8, 8] to [N, 4].
inline Graph small_cnn() {
  manual_seed(1);
  Graph graph = graph_of(
      {{"Conv", {"x", "conv"}, {"a"}, {{"pads", Integers(4, 1)}}},
       {"BatchNormalization", {"a", "scale", "bias", "mean", "var"}, {"b"}, {{"momentum", 0.75}}},
       {"Tanh", {"b"}, {"c"}},
       {"Dropout", {"c", "ratio"}, {"d"}},
       {"AveragePool",
        {"d"},
        {"e"},
        {{"kernel_shape", Integers(2, 4)}, {"strides", Integers(2, 4)}}},
       {"Flatten", {"e"}, {"f"}},
       {"Gemm", {"f", "head"}, {"y"}, {{"transB", 1}}}},
      {{"conv", randn({3, 1, 3, 3})},
       {"scale", rand({3}) + 1},
       {"bias", randn({3})},
       {"mean", randn({3})},
       {"var", rand({3}) + 1},
       {"ratio", scalar(0.125F)},
       {"head", randn({4, 12}) / 4}});
  graph.inputs[0].shape = Shape{onnx::free_size, 1, 8, 8};
  return graph;
}
