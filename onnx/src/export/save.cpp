// Tracing a model, and making sure that the graph holds for more than the example.
#include <algorithm>
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/indexing.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/random.hpp>
#include <tare/reductions.hpp>

#include "../import/program.hpp"
#include "layers/walk.hpp"
#include "translation.hpp"

namespace tare::onnx {
namespace {

// Other values from about the same range.
Tensor varied(const Tensor& x, Generator& generator) {
  if (x.size() == 0) return x;
  const Tensor wide = x.to(DType::f64);
  const auto noise = [&] { return rand(x.shape(), DType::f64, generator); };
  if (is_floating(x.dtype())) return (wide * (0.5 + 0.4 * noise()) + 0.1 * noise()).to(x.dtype());
  const double least = min(wide).item();
  const double most = std::max(max(wide).item(), 1.0);
  return floor(least + (most - least + 1) * noise()).to(x.dtype());
}

// Values far outside it, of both signs where that is allowed.
Tensor widened(const Tensor& x, Generator& generator) {
  if (x.size() == 0 || x.dtype() == DType::boolean) return x;
  const Tensor noise = rand(x.shape(), DType::f64, generator);
  return (is_floating(x.dtype()) ? 200 * noise - 100 : floor(2 + 4 * noise)).to(x.dtype());
}

// Those that begin as the first does have a batch axis.
Tensors with_batch(Tensors inputs, Index size) {
  const Index before = inputs[0].shape()[0];
  Integers rows;
  for (Index row = 0; row < size; ++row) rows.push_back(row % before);
  for (Tensor& x : inputs) {
    if (x.rank() > 0 && x.shape()[0] == before) x = index_select(x, 0, tensor(rows));
  }
  return inputs;
}

// It looks for another function, so it leaves room for much rounding, and for integers that a tie
// decides.
bool is_about(const Tensor& found, const Tensor& expected) {
  if (found.shape() != expected.shape() || found.dtype() != expected.dtype()) return false;
  if (!is_floating(expected.dtype())) return true;
  const Floats ours = found.to_vector<double>();
  const Floats theirs = expected.to_vector<double>();
  double errors = 0;
  double sizes = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (!std::isfinite(theirs[i])) continue;
    errors += (ours[i] - theirs[i]) * (ours[i] - theirs[i]);
    sizes += theirs[i] * theirs[i] + 1e-8;
  }
  return errors <= (size_of(expected.dtype()) == 2 ? 1e-2 : 1e-4) * sizes;
}

Names names_or_usual(const Names& given, std::size_t count, std::string_view kind) {
  if (!given.empty() && given.size() != count)
    fail("there are {} {}_names for {} {}s", given.size(), kind, count, kind);
  Names names = given;
  while (names.size() < count)
    names.push_back(count == 1 ? std::string{kind} : fmt::format("{}_{}", kind, names.size()));
  return names;
}

class Exporter {
 public:
  Exporter(const Module& model, const Function& function, const SaveOptions& options)
      : model_{model}, function_{function}, options_{options} {}

  Graph run(const Tensors& examples) const {
    Graph graph = graph_at(examples);
    Generator generator;
    Tensors others;
    for (const Tensor& x : examples) others.push_back(varied(x, generator));
    if (!takes(others)) others = examples;
    Tensors far;
    for (const Tensor& x : examples) far.push_back(widened(x, generator));
    if (!same_nodes(graph, graph_at(others)) || (takes(far) && !same_nodes(graph, graph_at(far)))) {
      fail(
          "the model ran other ops or constants on a second input, so it draws random numbers or "
          "reads its input's values outside tare's ops, which a graph cannot follow");
    }
    if (!holds_at(graph, others))
      fail(
          "the graph gives other values than the model; does an op of yours have the name of one "
          "of tare's?");
    std::optional<Graph> general = general_graph(others);
    return general ? std::move(*general) : std::move(graph);
  }

 private:
  Graph graph_at(const Tensors& inputs) const {
    const Plan plan = plan_of(model_, function_, inputs);
    SaveOptions named = options_;
    named.input_names = names_or_usual(options_.input_names, plan.inputs.size(), "input");
    named.output_names = names_or_usual(options_.output_names, plan.outputs.size(), "output");
    Graph graph = translate(plan, named);  // first, since an op of the user's own reads too
    if (!plan.first_read.empty()) {
      fail(
          "the model reads its input's values with {}, which a graph cannot follow; compute with "
          "ops, such as `where` for a branch",
          plan.first_read);
    }
    return graph;
  }

  bool takes(const Tensors& inputs) const try {
    function_(inputs);
    return true;
  } catch (const Error&) {
    return false;
  }

  bool holds_at(const Graph& graph, const Tensors& inputs) const {
    std::map<std::string, Tensor> named;
    for (std::size_t i = 0; i < inputs.size(); ++i) named[graph.inputs[i].name] = inputs[i];
    const auto found = Program::model_of(graph, "its graph").run(named);
    const Tensors expected = function_(inputs);
    return std::equal(
        graph.outputs.begin(), graph.outputs.end(), expected.begin(), expected.end(),
        [&](const TensorInfo& info, const Tensor& y) { return is_about(found.at(info.name), y); });
  }

  // Sizes 2 and 3 give the graph, and 7 must give the same. At size 1 some ops are skipped, so
  // there the values are compared instead, as they are at the example's size.
  std::optional<Graph> general_graph(const Tensors& inputs) const try {
    if (inputs[0].rank() == 0 || inputs[0].size() == 0) return std::nullopt;
    const Graph middle = graph_at(with_batch(inputs, 3));
    std::optional<Graph> graph = for_any_batch(graph_at(with_batch(inputs, 2)), middle);
    if (!graph) return std::nullopt;
    const std::optional<Graph> again = for_any_batch(middle, graph_at(with_batch(inputs, 7)));
    const Tensors single = with_batch(inputs, 1);
    if (!again || !same_nodes(*graph, *again) || !holds_at(*graph, inputs) ||
        (takes(single) && !holds_at(*graph, single)))
      return std::nullopt;
    return graph;
  } catch (const Error&) {  // the model takes no other batch size
    return std::nullopt;
  }

  const Module& model_;
  const Function& function_;
  const SaveOptions& options_;
};

Graph graph_of(const Module& model, const Function& function, const Tensors& examples,
               const std::filesystem::path& path, const SaveOptions& options) try {
  if (examples.empty()) fail("there is no example input");
  for (const Tensor& x : examples) require_defined("save", x.value(), "an example");
  const NoRecord pause;
  const MixedPrecision as_stored{DType::f32};
  const EvalMode mode{for_reading(model)};
  give_own_memory(model);
  Graph graph = Exporter{model, function, options}.run(examples);
  add_marks(graph, model);
  return graph;
} catch (const Error& error) {
  fail("{}: cannot export: {}", path.string(), error.what());
}

}  // namespace

SaveResult save(const Module& model, const Function& function, const Tensors& examples,
                const std::filesystem::path& path, const SaveOptions& options) {
  const Graph graph = graph_of(model, function, examples, path, options);
  write_graph(graph, path);
  return {static_cast<int>(graph.opset), graph.inputs[0].shape != examples[0].shape()};
}

SaveResult save(const Layer& model, const Tensor& example, const std::filesystem::path& path,
                const SaveOptions& options) {
  return save(
      model, [&](const Tensors& x) { return Tensors{model(x[0])}; }, {example}, path, options);
}

}  // namespace tare::onnx
