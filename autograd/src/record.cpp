// The forward half of the tape: appending ops, and what a rule may read of them.
#include <algorithm>
#include <span>
#include <utility>

#include "lib/fail.hpp"
#include "lib/lifetime.hpp"
#include "lib/logical_time.hpp"
#include "recording.hpp"

namespace tare {
namespace {

using Inputs = std::span<const Tensor>;

// Takes the rule and the options, and gives the outputs their identities.
std::shared_ptr<Operation> make_operation(const LiveTapes& live, std::string_view name,
                                          std::span<Tensor> outputs, Inputs inputs, Rule& rule,
                                          RecordOptions& options) {
  if (!rule) fail("{}: record was given no backward rule", name);
  const Saves saves = options.saves;
  auto operation = std::make_shared<Operation>(name, std::move(rule), std::move(options),
                                               inputs.size(), outputs.size());
  if (live.any_observing()) operation->place = std::make_unique<Place>(Place::here());
  for (const Tensor& x : inputs)
    operation->inputs.emplace_back(x, saves == Saves::inputs || saves == Saves::both);
  for (Tensor& y : outputs) {
    if (is_floating(y.dtype())) Identity::renew(y);
    operation->outputs.emplace_back(y, saves == Saves::output || saves == Saves::both);
  }
  return operation;
}

// Appends the op to each tape that follows an input.
void add_entries(const LiveTapes& live, std::string_view name, std::span<Tensor> outputs,
                 Inputs inputs, Rule& rule, RecordOptions& options) {
  if (std::none_of(outputs.begin(), outputs.end(),
                   [](const Tensor& y) { return is_floating(y.dtype()); }))
    return;

  std::shared_ptr<Operation> operation;
  for (const auto& tape : live.all) {
    const auto followed = [&](const Tensor& x) { return tape->follows(Identity::of(x)); };
    if (!live.is_recording(*tape) || std::none_of(inputs.begin(), inputs.end(), followed)) continue;

    if (!operation) {
      operation = make_operation(live, name, outputs, inputs, rule, options);
      operation->tape_began = tape->began;
    }
    const std::span<const Node> nodes = tape->add_edges(inputs);
    tape->entries.push_back({operation, nodes, tape->nodes});
    for (const Tensor& y : outputs) tape->add_tensor(Identity::of(y));
  }
}

// What `add_entries` does, while a tape traces or looks for NaN.
void add_observed(const LiveTapes& live, std::string_view name, std::span<Tensor> outputs,
                  Inputs given, Rule* rule, RecordOptions& options) {
  const Tensors inputs{given.begin(), given.end()};
  for (const auto& tape : live.all) {
    if (!live.is_recording(*tape)) continue;
    if (tape->options.detect_nan) stop_at_nan(*tape, name, outputs, inputs);
    for (std::size_t i = 0; tape->trace && i < outputs.size(); ++i) {
      const auto found = tape->trace->replacements.find({std::ssize(tape->trace->steps), i});
      if (found != tape->trace->replacements.end()) outputs[i] = found->second;
    }
  }
  const Attributes attributes = options.attributes;
  if (rule != nullptr) add_entries(live, name, outputs, inputs, *rule, options);
  for (const auto& tape : live.all) {
    if (live.is_recording(*tape) && tape->trace) trace_op(*tape, name, outputs, inputs, attributes);
  }
}

// `rule` is null for an op that has no gradient.
void append(std::string_view name, std::span<Tensor> outputs, Inputs inputs, Rule* rule,
            RecordOptions& options) {
  for (const Tensor& y : outputs) require_defined(name, y.value(), "an output");
  const LiveTapes& live = LiveTapes::here();
  if (live.read_watch != nullptr) live.read_watch->note_op(outputs, inputs);
  if (live.profile != nullptr && live.any_recording()) Profile::charge(name);
  if (live.any_observing()) {
    add_observed(live, name, outputs, inputs, rule, options);
  } else if (rule != nullptr) {
    add_entries(live, name, outputs, inputs, *rule, options);
  }
  if (rule != nullptr) pass_on_gaps(live, outputs, inputs);
  if (live.rule != nullptr) live.rule->note_op(outputs, inputs, rule != nullptr);
}

const Port& port_at(const Operation& operation, std::span<const Port> ports, std::string_view kind,
                    int i) {
  if (i < 0 || i >= std::ssize(ports)) {
    fail("{}: the backward rule asks about {} {}, but the op has {}", operation.name, kind, i,
         ports.size());
  }
  return ports[static_cast<std::size_t>(i)];
}

const Tensor& saved_at(const Operation& operation, std::span<const Port> ports,
                       std::string_view kind, int i) {
  const Port& port = port_at(operation, ports, kind, i);
  if (port.defined && !port.saved.defined()) {
    fail("{}: the backward rule reads {} {}, which the op's .saves left out", operation.name, kind,
         i);
  }
  return port.saved;
}

}  // namespace

Id Identity::fresh() { return LogicalTime::tick(); }

LiveTapes& LiveTapes::here() { return per_thread<LiveTapes>(); }

bool LiveTapes::any_recording() const {
  return std::any_of(all.begin(), all.end(),
                     [this](const auto& tape) { return is_recording(*tape); });
}

bool LiveTapes::any_observing() const {
  return std::any_of(all.begin(), all.end(), [this](const auto& tape) {
    return tape->is_observing() && is_recording(*tape);
  });
}

Node Recording::find(Id id) const {
  if ((id & parameter_bit) != 0) {
    const auto found = parameters.find(id);
    return found == parameters.end() ? no_node : found->second;
  }
  if (id < began || tensors.empty()) return no_node;
  if (tensors.back().first == id) return tensors.back().second;  // the result of the last op
  const auto found = std::lower_bound(tensors.begin(), tensors.end(), std::pair{id, no_node});
  return found != tensors.end() && found->first == id ? found->second : no_node;
}

Node Recording::node_of(Id id) {
  if ((id & parameter_bit) != 0 && parameters.try_emplace(id, nodes).second) return nodes++;
  return find(id);
}

Node Recording::add_tensor(Id id) {
  if (id != 0) tensors.emplace_back(id, nodes);
  return nodes++;
}

std::span<const Node> Recording::add_edges(Inputs inputs) {
  if (edges.empty() || edges.back().size() + inputs.size() > edges.back().capacity())
    edges.emplace_back().reserve(std::max<std::size_t>(inputs.size(), 64));
  for (const Tensor& x : inputs) edges.back().push_back(node_of(Identity::of(x)));
  return std::span{edges.back()}.last(inputs.size());
}

Tensor record(std::string_view name, Array value, const Tensors& inputs, Rule rule,
              RecordOptions options) {
  Tensor output{std::move(value)};
  append(name, {&output, 1}, inputs, &rule, options);
  return output;
}

Tensor record(std::string_view name, Array value, std::initializer_list<Tensor> inputs, Rule rule,
              RecordOptions options) {
  Tensor output{std::move(value)};
  append(name, {&output, 1}, inputs, &rule, options);
  return output;
}

Tensors record(std::string_view name, const std::vector<Array>& values, const Tensors& inputs,
               Rule rule, RecordOptions options) {
  if (options.definition && values.size() != 1) {
    fail("{}: an op with a definition has one output, not {}", name, values.size());
  }
  Tensors outputs{values.begin(), values.end()};
  append(name, outputs, inputs, &rule, options);
  return outputs;
}

Tensor record_constant(std::string_view name, Array value, const Tensors& inputs,
                       Attributes attributes) {
  Tensor output{std::move(value)};
  RecordOptions options{.attributes = std::move(attributes)};
  append(name, {&output, 1}, inputs, nullptr, options);
  return output;
}

const Tensor& Backward::dy(int output) const {
  port_at(operation_, operation_.outputs, "output", output);
  return dy_[static_cast<std::size_t>(output)];
}

const Tensor& Backward::input(int i) const {
  return saved_at(operation_, operation_.inputs, "input", i);
}
const Tensor& Backward::output(int i) const {
  return saved_at(operation_, operation_.outputs, "output", i);
}
const Shape& Backward::input_shape(int i) const {
  return port_at(operation_, operation_.inputs, "input", i).shape;
}
DType Backward::input_dtype(int i) const {
  return port_at(operation_, operation_.inputs, "input", i).dtype;
}

bool Backward::needs(int i) const {
  port_at(operation_, operation_.inputs, "input", i);
  return needs_[static_cast<std::size_t>(i)];
}

}  // namespace tare
