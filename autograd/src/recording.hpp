// The inside of a tape. record.cpp appends to it, and backward.cpp walks it.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <tare/tape.hpp>
#include <unordered_map>

#include "autograd/profile.hpp"
#include "autograd/read_watch.hpp"
#include "autograd/trace.hpp"
#include "gaps.hpp"
#include "rule_watch.hpp"
#include "short_list.hpp"

namespace tare {

/// An input or output of an op. `saved` is empty unless the op asked to keep it; it keeps its
/// identity even if it came from a parameter that is refilled.
struct Port {
  Port(const Tensor& x, bool save)
      : id{Identity::of(x)},
        saved{save ? Identity::saved(x) : Tensor{}},
        shape{x.shape()},
        dtype{x.dtype()},
        defined{x.defined()} {}

  Id id;
  Tensor saved;
  Shape shape;
  DType dtype;
  bool defined;
};

/// One call of an op. The tapes that recorded it share it.
struct Operation {
  Operation(std::string_view op, Rule&& backward, RecordOptions&& settings, std::size_t input_count,
            std::size_t output_count)
      : name{op},
        rule{std::move(backward)},
        options{std::move(settings)},
        inputs{input_count},
        outputs{output_count} {}

  std::string name;
  Rule rule;
  RecordOptions options;
  ShortList<Port, 3> inputs;
  ShortList<Port, 1> outputs;
  Id tape_began = 0;                     ///< Of the oldest tape that recorded it.
  std::unique_ptr<const Place> place{};  ///< Only while a tape wants it.

  /// Runs the rule and checks what it returns.
  Tensors gradients(const Tensors& dy, const std::vector<bool>& needs) const;
};

/// A tensor's place on one tape.
using Node = std::ptrdiff_t;
inline constexpr Node no_node = -1;

struct Entry {
  std::shared_ptr<const Operation> operation;
  std::span<const Node> inputs;  ///< In the tape's `edges`.
  Node first_output;             ///< The others follow it.
  Slot step = no_slot;           ///< In the trace.
};

/// What a gradient is asked for, and what to call it in an error.
struct Target {
  Id id;
  Shape shape;
  DType dtype;
  std::string_view name;  ///< Empty for a tensor in a list.
  bool is_used = false;   ///< Set by the backward pass.
};

struct Recording {
  TapeOptions options;
  Id thread = 0;
  Id began = announce_tape();
  std::atomic<bool> ended = false;
  bool walking = false;  ///< No tape records its own backward pass.

  std::vector<Entry> entries;
  std::vector<std::vector<Node>> edges;  ///< Blocks that never move, shared by many entries.
  Node nodes = 0;
  std::vector<std::pair<Id, Node>> tensors;  ///< In rising order of id.
  std::unordered_map<Id, Node> parameters;
  std::unordered_map<Id, std::string> names;
  std::unique_ptr<Trace> trace;

  /// Whether it looks at every op, and not only at those on what it follows.
  bool is_observing() const { return options.trace || options.detect_nan; }

  void end() {
    if (!ended.exchange(true)) withdraw_tape(began);
  }

  Node find(Id id) const;
  bool follows(Id id) const { return (id & parameter_bit) != 0 || find(id) != no_node; }

  /// The node of a tensor that the tape follows; a parameter gets one at its first use.
  Node node_of(Id id);
  Node add_tensor(Id id);
  std::span<const Node> add_edges(std::span<const Tensor> inputs);

  Tensors gradient(const Tensor& y, const Tensor& dy, std::span<Target> targets,
                   const GradientOptions& options);
};

/// This thread's tapes.
struct LiveTapes {
  std::vector<std::shared_ptr<Recording>> all;
  Id thread = Identity::fresh();
  Profile* profile = nullptr;
  ReadWatch* read_watch = nullptr;
  RuleWatch* rule = nullptr;
  Id paused_before = 0;  ///< NoRecord pauses those that began before it.

  static LiveTapes& here();

  bool is_recording(const Recording& tape) const {
    return !tape.ended && !tape.walking && tape.began > paused_before;
  }
  bool any_recording() const;
  bool any_observing() const;
};

/// Adds an op to the tape's trace, once the tape has its entry, if it gets one.
void trace_op(Recording& tape, std::string_view name, std::span<Tensor> outputs,
              const Tensors& inputs, const Attributes& attributes);

/// Throw if an op's outputs, or the gradient that an entry passes on, are not finite.
void stop_at_nan(const Recording& tape, std::string_view name, std::span<const Tensor> outputs,
                 const Tensors& inputs);
void stop_at_nan(const Recording& tape, const Entry& entry, std::size_t input,
                 const Tensor& gradient);

}  // namespace tare
