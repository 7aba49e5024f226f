#include "lib/fail.hpp"
#include "program.hpp"

namespace tare::onnx {
namespace {

// The values of a branch get new names, since other branches may use the same.
class Inliner {
 public:
  explicit Inliner(Graph& graph) : graph_{graph} {}

  void add(Node node, const std::string& guard) {
    node.guard = guard;
    for (Names* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) name = renamed(name);
    }
    if (node.op == "If") {
      if (node.inputs.size() != 1) fail("{} has {} conditions", label_of(node), node.inputs.size());
      add_branch(node, "then_branch", "Identity");
      add_branch(node, "else_branch", "Not");
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  std::string renamed(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    return name;
  }

  // Appends the branch's results to the If's inputs.
  void add_branch(Node& choice, const std::string& attribute, const std::string& test) {
    const auto entry = choice.attributes.extract(attribute);
    const auto* const held =
        entry ? std::get_if<std::shared_ptr<const Graph>>(&entry.mapped()) : nullptr;
    if (held == nullptr || (*held)->outputs.size() != choice.outputs.size() ||
        !(*held)->inputs.empty())
      fail("{} has no {} with its {} outputs", label_of(choice), attribute, choice.outputs.size());
    const Graph& branch = **held;
    const std::string guard = fmt::format("(branch {})", ++branches_);
    graph_.nodes.push_back({test, {choice.inputs[0]}, {guard}, {}, choice.name, choice.guard});

    std::unordered_map<std::string, std::string> scope;
    for (const Initializer& stored : branch.initializers)
      graph_.initializers.emplace_back(stored).name = scope[stored.name] = stored.name + guard;
    for (const Node& node : branch.nodes) {
      for (const std::string& name : node.outputs) scope[name] = name + guard;
    }
    scope.erase("");
    scopes_.push_back(std::move(scope));
    for (const Node& node : branch.nodes) add(node, guard);
    for (const TensorInfo& output : branch.outputs) choice.inputs.push_back(renamed(output.name));
    scopes_.pop_back();
  }

  Graph& graph_;
  std::vector<std::unordered_map<std::string, std::string>> scopes_;
  Index branches_ = 0;
};

}  // namespace

void inline_branches(Graph& graph) {
  Inliner inliner{graph};
  for (Node& node : std::exchange(graph.nodes, {})) inliner.add(std::move(node), "");
}

}  // namespace tare::onnx
