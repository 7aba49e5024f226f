// What a file says of training, beside its graph.
#pragma once

#include "onnx/graph.hpp"

namespace tare::onnx {

/// The model as it was before it was exported.
struct Signature {
  explicit Signature(std::string_view text);

  struct Entry {
    Kind kind;
    std::string placeholder;  ///< What the FX graph calls it.
  };

  std::map<std::string, Entry> tensors;  ///< By name. A buffer that is not saved is a constant.
  Names order;                           ///< Of those names.
  Names placeholders;                    ///< Those of the inputs too.
  std::set<std::string> updated;         ///< The buffers that a forward pass changes.
};

/// By PyTorch's names.
inline bool is_statistic(const std::string& name) {
  return name.ends_with("running_mean") || name.ends_with("running_var");
}

/// Whether it is the Identity that stands for a batch norm's updated statistic.
inline bool passes_statistic(const Node& node) {
  return node.op == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1 &&
         node.fx_node.find("batch_norm_legit_functional") < node.fx_node.find(" : ");
}

/// Sets the kinds of the initializers, and the nodes' hints.
void apply_marks(Graph& graph, const Signature& signature);

/// Leaves the graph as tare 0.1.0 read it, which a run of that version goes on with.
void forget_marks(Graph& graph);

/// Where a file cannot train as the model did that it was exported from.
struct ExportLosses {
  std::set<std::string> altered;  ///< What the exporter's optimizer dropped, merged or copied.
  std::set<std::string> stale;    ///< Buffers that training changes, by steps that the graph lacks.

  /// The message for an attempt to train it; empty if there are none.
  std::string refusal(const std::string& source) const;
};

ExportLosses losses_of(const Graph& graph, const Signature& signature);

/// How far a file's initializers are those of the model that was exported.
enum class Fidelity {
  merged,    ///< Equal ones may be stored once, and any may be a constant.
  distinct,  ///< None are merged, but equal ones may be read through Identity.
  marked,    ///< Each is the model's own, and those without a mark are constants.
};

Fidelity fidelity_of(const Graph& graph, const ExportLosses& losses);

}  // namespace tare::onnx
