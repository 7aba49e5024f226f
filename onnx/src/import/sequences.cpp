// PyTorch exports `split` as a SplitToSequence and a SequenceAt for each part. tare has no
// sequences, so each SequenceAt is made to cut its part from the tensor itself.
#include <unordered_set>

#include "lib/fail.hpp"
#include "program.hpp"

namespace tare::onnx {
namespace {

constexpr std::size_t longest_name = 1024;

// Each part gets a copy, so that a large one would be multiplied.
void require_small(const Node& split) {
  for (const std::string& name : split.inputs) {
    if (name.size() > longest_name)
      fail("{}: the name {} is past the limit of {} bytes", label_of(split), quote(name),
           longest_name);
  }
  for (const auto& [name, setting] : split.attributes) {
    if (name.size() > longest_name || !std::holds_alternative<Index>(setting))
      fail("not supported: SplitToSequence's attribute {} of that type", quote(name));
  }
}

}  // namespace

void bypass_sequences(Graph& graph) {
  const auto is_split = [](const Node& node) {
    return node.op == "SplitToSequence" && !node.inputs.empty() && node.outputs.size() == 1 &&
           node.attributes.size() <= 2 && node.inputs.size() <= 2;
  };
  std::unordered_map<std::string, const Node*> splits;
  for (const Node& node : graph.nodes) {
    if (is_split(node)) splits[node.outputs[0]] = &node;
  }
  std::unordered_set<std::string> still_read;
  for (const TensorInfo& output : graph.outputs) still_read.insert(output.name);
  for (Node& node : graph.nodes) {
    const bool takes_part =
        node.op == "SequenceAt" && node.inputs.size() == 2 && node.attributes.empty();
    if (const auto found = takes_part ? splits.find(node.inputs[0]) : splits.end();
        found != splits.end()) {
      const Node& split = *found->second;
      require_small(split);
      node.inputs[0] = split.inputs[0];
      node.inputs.insert(node.inputs.end(), split.inputs.begin() + 1, split.inputs.end());
      node.attributes = split.attributes;
    }
    still_read.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return is_split(node) && !still_read.contains(node.outputs[0]);
  });
}

}  // namespace tare::onnx
