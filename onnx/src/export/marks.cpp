// Saying in the file which tensors are parameters and which are buffers, as PyTorch does.
#include <tare/norm_layers.hpp>

#include "layers/walk.hpp"
#include "translation.hpp"

namespace tare::onnx {

void give_own_memory(const Module& model) {
  Parameters slots = model.parameters();
  for (const NamedParameter& buffer : model.buffers()) slots.push_back(buffer);
  std::unordered_map<const void*, int> holders;
  for (const auto& [name, slot] : slots) ++holders[slot.value().data()];
  for (auto& [name, slot] : slots) {
    if (!slot.trainable() && holders[slot.value().data()]-- > 1)
      slot.update([](Array& value) { value.writable_data(); });
  }
}

void add_marks(Graph& graph, const Module& model) {
  std::unordered_set<const void*> buffers;
  for (const auto& [name, buffer] : model.buffers()) buffers.insert(buffer.value().data());
  std::unordered_set<const void*> unbiased;
  for_each_module(for_reading(model), [&](const std::string&, Module& module) {
    const auto* const norm = dynamic_cast<const BatchNorm*>(&module);
    if (norm != nullptr && norm->running_var().defined() &&
        norm->options().convention == Convention::pytorch)
      unbiased.insert(norm->running_var().value().data());
  });

  std::unordered_set<std::string> unbiased_names;
  graph.signature = "\n# inputs\n";
  for (Initializer& stored : graph.initializers) {
    const bool is_buffer = buffers.contains(stored.value.data());
    stored.kind = is_buffer ? Kind::buffer : Kind::parameter;
    graph.signature +=
        fmt::format("{0}_{1}: {2} target='{1}'{3}\n", is_buffer ? 'b' : 'p', stored.name,
                    name_of_kind(stored.kind), is_buffer ? " persistent=True" : "");
    if (unbiased.contains(stored.value.data())) unbiased_names.insert(stored.name);
  }
  for (const TensorInfo& input : graph.inputs) graph.signature += input.name + ": USER_INPUT\n";
  graph.signature += "\n# outputs\n";
  for (const TensorInfo& output : graph.outputs) graph.signature += output.name + ": USER_OUTPUT\n";
  for (Node& node : graph.nodes) {
    node.training.is_unbiased =
        node.op == "BatchNormalization" && unbiased_names.contains(node.inputs[4]);
  }
}

}  // namespace tare::onnx
