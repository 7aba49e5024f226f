// The backward half of the tape: one loop from the last entry to the first.
#include <algorithm>
#include <optional>
#include <tare/arithmetic.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/reductions.hpp>
#include <unordered_map>
#include <utility>

#include "lib/fail.hpp"
#include "recording.hpp"
#include "trial.hpp"

namespace tare {
namespace {

// One flag or value for each node. Reading `no_node` is allowed, and gives the empty one.
template <class T>
class PerNode {
 public:
  explicit PerNode(Node nodes) : values_(static_cast<std::size_t>(nodes + 1)) {}
  decltype(auto) operator[](Node node) { return values_[static_cast<std::size_t>(node + 1)]; }

 private:
  std::vector<T> values_;
};

Node end_of_outputs(const Entry& entry) {
  return entry.first_output + std::ssize(entry.operation->outputs);
}

bool any_output(const Entry& entry, PerNode<bool>& flags) {
  for (Node node = entry.first_output; node < end_of_outputs(entry); ++node) {
    if (flags[node]) return true;
  }
  return false;
}

// The nodes that y was computed from.
PerNode<bool> sources_of(const Recording& tape, Node y) {
  PerNode<bool> reached{tape.nodes};
  reached[y] = y != no_node;
  for (auto entry = tape.entries.rbegin(); entry != tape.entries.rend(); ++entry) {
    if (!any_output(*entry, reached)) continue;
    for (const Node input : entry->inputs) reached[input] = input != no_node;
  }
  return reached;
}

// The targets and all that was computed from them: only these need a gradient.
PerNode<bool> results_of(const Recording& tape, PerNode<bool> needed) {
  for (const Entry& entry : tape.entries) {
    if (std::none_of(entry.inputs.begin(), entry.inputs.end(),
                     [&](Node input) -> bool { return needed[input]; }))
      continue;
    for (Node node = entry.first_output; node < end_of_outputs(entry); ++node) needed[node] = true;
  }
  return needed;
}

std::string name_of(std::span<const Target> targets, std::size_t i) {
  const Target& target = targets[i];
  return fmt::format("{} ({} {})",
                     target.name.empty() ? fmt::format("input {}", i) : std::string{target.name},
                     target.dtype, target.shape);
}

// Throws if one of the gaps lies between a target and y. The checker must see the wrong result.
void refuse_gaps(const Recording& tape, std::vector<Gap> gaps, std::span<const Target> targets) {
  std::erase_if(gaps, [&](const Gap& gap) { return !gap.is_missed_by(tape); });
  if (gaps.empty() || Trial::current() != nullptr) return;
  std::unordered_map<Id, std::size_t> asked;
  for (std::size_t i = 0; i < targets.size(); ++i) asked.emplace(targets[i].id, i);
  PerNode<bool> is_target{tape.nodes};
  for (const Target& target : targets)
    is_target[tape.find(target.id)] = tape.find(target.id) != no_node;
  PerNode<bool> needed = results_of(tape, is_target);
  for (const Gap& gap : gaps) {
    if (asked.contains(gap.source)) gap.refuse(name_of(targets, asked[gap.source]));
    if (!needed[tape.find(gap.source)]) continue;
    PerNode<bool> behind = sources_of(tape, tape.find(gap.source));
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (behind[tape.find(targets[i].id)]) gap.refuse(name_of(targets, i));
    }
  }
}

void begin_traced_pass(Trace& trace, const Tensor& y, const Tensor& dy) {
  for (TracedValue& value : trace.values) value.gradient = {};
  for (TracedStep& step : trace.steps) step.shares.clear();
  trace.result = trace.slot_of(y);
  trace.values[trace.result].gradient = dy.value();
}

void trace_share(Trace& trace, const Entry& entry, std::size_t input, const Tensor& share,
                 const Tensor& total) {
  TracedStep& step = trace.steps[entry.step];
  step.shares.resize(step.inputs.size());
  step.shares[input] = share.value();
  trace.values[step.inputs[input]].gradient = total.value();
}

// The gradients of the nodes. One of 16 bits that has over two contributions is summed in f32.
class Sums {
 public:
  explicit Sums(Node nodes) : totals_{nodes}, is_sum_{nodes} {}

  const Tensor& add(Node node, Tensor contribution) {
    Tensor& total = totals_[node];
    if (!total.defined()) return total = std::move(contribution);
    if (size_of(contribution.dtype()) == 2 && is_sum_[node])
      return total = total.to(DType::f32) + contribution.to(DType::f32);
    is_sum_[node] = true;
    return total += contribution;
  }

  // Empty if nothing came.
  Tensor take(Node node, DType dtype, bool keeps) {
    Tensor total = keeps ? totals_[node] : std::move(totals_[node]);
    if (total.defined() && total.dtype() != dtype) total = total.to(dtype);
    return total;
  }

 private:
  PerNode<Tensor> totals_;
  PerNode<bool> is_sum_;
};

// What a rule is called with. One serves the whole pass, so that a step allocates little.
struct Arguments {
  Tensors dy;
  std::vector<bool> needs;
};

// Passes the gradients of one entry's outputs on to its inputs.
void step(Recording& tape, const Entry& entry, Sums& gradients, PerNode<bool>& needed,
          PerNode<bool>& is_target, Arguments& arguments) {
  const Operation& operation = *entry.operation;
  Tensors& dy = arguments.dy;
  std::vector<bool>& needs = arguments.needs;
  for (const Node input : entry.inputs) needs.push_back(needed[input]);
  for (Node node = entry.first_output; node < end_of_outputs(entry); ++node)
    dy.push_back(gradients.take(node, operation.outputs[dy.size()].dtype, is_target[node]));
  if (std::find(needs.begin(), needs.end(), true) == needs.end() ||
      std::none_of(dy.begin(), dy.end(), [](const Tensor& d) { return d.defined(); })) {
    return;
  }
  for (std::size_t i = 0; i < dy.size(); ++i) {
    if (!dy[i].defined()) dy[i] = zeros(operation.outputs[i].shape, operation.outputs[i].dtype);
  }
  Tensors shares = operation.gradients(dy, needs);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (!needs[i] || !shares[i].defined()) continue;
    const Tensor& total =
        gradients.add(entry.inputs[i], tape.trace ? Tensor{shares[i]} : std::move(shares[i]));
    if (tape.options.detect_nan) stop_at_nan(tape, entry, i, total);
    if (tape.trace) trace_share(*tape.trace, entry, i, shares[i], total);
  }
}

// Marks the tape as walking; at the end, even after a throw, a tape for one use is spent.
class Walk {
 public:
  explicit Walk(Recording& tape) : tape_{tape} { tape_.walking = true; }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    tape_.walking = false;
    if (tape_.options.reusable) return;
    tape_.end();
    tape_.entries.clear();
  }

 private:
  Recording& tape_;
};

// The rule of a fused op's backward kernel, whose inputs are the op's and then dy, and whose
// outputs are the gradients of the inputs in `produced`. It differentiates the definition twice.
Rule rule_from_definition(std::function<Tensor(const Tensors&)> definition, int count,
                          std::vector<int> produced) {
  return [definition = std::move(definition), count,
          produced = std::move(produced)](const Backward& b) {
    Tape second;
    Tensors arguments;
    Tensors wanted;
    for (int i = 0; i <= count; ++i) {
      arguments.push_back(b.needs(i) ? wanted.emplace_back(second.watch(b.input(i))) : b.input(i));
    }
    const Tensor dy = arguments.back();
    arguments.pop_back();

    Tape first;
    Tensors watched;
    for (const int i : produced) arguments[i] = watched.emplace_back(first.watch(arguments[i]));
    const Tensors firsts =
        first.gradient(definition(arguments), watched, dy, {.allow_unused = true});

    Tensor total = scalar(0.0);
    for (int i = 0; i < std::ssize(firsts); ++i) total += sum(firsts[i] * b.dy(i)).to(DType::f64);
    const Tensors seconds = second.gradient(total, wanted, {.allow_unused = true});
    Tensors result;
    auto next = seconds.begin();
    for (int i = 0; i <= count; ++i) result.push_back(b.needs(i) ? *next++ : Tensor{});
    return result;
  };
}

// A kernel's results are constants to the other tapes, until they are recorded as an op here.
void record_kernel(const Operation& operation, const Backward& b, Tensors& gradients) {
  const int count = static_cast<int>(gradients.size());
  Tensors inputs;
  std::vector<int> produced;
  std::vector<Array> values;
  for (int i = 0; i < count; ++i) {
    inputs.push_back(b.input(i));
    if (!b.needs(i) || !gradients[i].defined()) continue;
    produced.push_back(i);
    values.push_back(gradients[i].value());
  }
  inputs.push_back(b.dy());
  const Tensors outputs =
      record(operation.name + "_backward", values, inputs,
             rule_from_definition(operation.options.definition, count, produced),
             {.attributes = operation.options.attributes, .saves = Saves::inputs});
  for (std::size_t i = 0; i < produced.size(); ++i) gradients[produced[i]] = outputs[i];
}

// So that the checker can tell whose rule gave a gradient that cannot be differentiated again.
void trace_origin(const LiveTapes& live, const std::string& op, const Tensors& gradients) {
  for (const auto& tape : live.all) {
    if (!live.is_recording(*tape) || !tape->trace) continue;
    for (const Tensor& gradient : gradients) {
      const Slot slot = tape->trace->slot_of(gradient);
      if (slot != no_slot && tape->trace->values[slot].rule_of.empty())
        tape->trace->values[slot].rule_of = op;
    }
  }
}

}  // namespace

Tensors Operation::gradients(const Tensors& dy, const std::vector<bool>& needs) const {
  const Backward backward{*this, dy, needs};
  const LiveTapes& live = LiveTapes::here();
  std::optional<AtPlace> in_rule;
  if (live.any_observing()) in_rule.emplace(Place{place ? place->layer : "", name});
  RuleWatch watch{*this, dy, !options.definition && live.any_recording()};
  Tensors result;
  if (options.definition) {
    const NoRecord pause;
    result = rule(backward);
  } else {
    result = rule(backward);
  }
  if (result.size() != inputs.size()) {
    fail("{}: the backward rule returned {} gradients for {} inputs", name, result.size(),
         inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (needs[i] && result[i].defined() &&
        (result[i].shape() != inputs[i].shape || result[i].dtype() != inputs[i].dtype)) {
      fail("{}: the backward rule returned {} for input {}, which is {} {}", name,
           describe(result[i].value()), i, inputs[i].dtype, inputs[i].shape);
    }
  }
  if (options.definition && live.any_recording()) record_kernel(*this, backward, result);
  watch.mark(result);
  if (in_rule) trace_origin(live, name, result);
  return result;
}

Tensors Recording::gradient(const Tensor& y, const Tensor& dy, std::span<Target> targets,
                            const GradientOptions& asked) {
  if (ended) fail("gradient: this tape is spent; make it with {{.reusable = true}} to ask again");
  if (walking) fail("gradient: a backward rule called it on the tape that is running the rule");

  refuse_gaps(*this, gaps_behind(y), targets);
  const Node output = node_of(Identity::of(y));
  PerNode<bool> reached = sources_of(*this, output);
  PerNode<bool> is_target{nodes};
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!follows(targets[i].id)) {
      fail("gradient: this tape does not watch {}; use the tensor that watch() returns",
           name_of(targets, i));
    }
    const Node node = find(targets[i].id);
    is_target[node] = targets[i].is_used = reached[node];
    if (reached[node] || asked.allow_unused) continue;
    if (output == no_node) {
      fail(
          "gradient: y is a constant to this tape, so it does not depend on {}; make the tape "
          "before the forward pass, and compute y outside NoRecord and stop_gradient",
          name_of(targets, i));
    }
    fail(
        "gradient: y does not depend on {} through any op of this tape; make the tape before that "
        "is used or, if y does not use it, pass {{.allow_unused = true}} for zeros",
        name_of(targets, i));
  }

  const Walk walk{*this};
  const MixedPrecision as_recorded{DType::f32};  // the forward pass's casts are on the tape
  PerNode<bool> needed = results_of(*this, is_target);
  Sums gradients{nodes};
  if (output != no_node) gradients.add(output, dy);
  if (trace) begin_traced_pass(*trace, y, dy);
  Arguments arguments;
  const bool is_profiled = LiveTapes::here().profile != nullptr;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    step(*this, *entry, gradients, needed, is_target, arguments);
    arguments.dy.clear();
    arguments.needs.clear();
    if (is_profiled) Profile::charge(entry->operation->name, &Profile::Seconds::backward);
    if (!options.reusable) entry->operation.reset();  // frees the saved values
  }

  Tensors result;
  result.reserve(targets.size());
  for (const Target& target : targets) {
    const Tensor found = gradients.take(find(target.id), target.dtype, true);
    result.push_back(found.defined() ? found : zeros(target.shape, target.dtype));
  }
  pass_on_gaps(*this, result, y, dy);
  if (RuleWatch* const around = LiveTapes::here().rule) around->note_derived(result);
  return result;
}

}  // namespace tare
