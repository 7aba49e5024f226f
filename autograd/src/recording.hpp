// The inside of a tape. record.cpp appends to it, and backward.cpp walks it.
#pragma once

#include <atomic>
#include <memory>
#include <tare/tape.hpp>
#include <unordered_map>

#include "autograd/identity.hpp"

namespace tare {

/// An input or output of an op. `saved` is empty unless the op asked to keep it.
struct Port {
  Tensor saved;
  Shape shape;
  DType dtype;
  bool defined;
};

/// One call of an op. The tapes that recorded it share it.
struct Operation {
  std::string name;
  Rule rule;
  RecordOptions options;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// Runs the rule and checks what it returns.
  Tensors gradients(const Tensors& dy, const std::vector<bool>& needs) const;
};

/// A tensor's place on one tape.
using Node = std::ptrdiff_t;
inline constexpr Node no_node = -1;

struct Entry {
  std::shared_ptr<const Operation> operation;
  std::vector<Node> inputs;
  Node first_output;  ///< The others follow it.
};

/// What a gradient is asked for, and what to call it in an error.
struct Target {
  Id id;
  Shape shape;
  DType dtype;
  std::string_view name;  ///< Empty for a tensor in a list.
};

struct Recording {
  TapeOptions options;
  Id began = Identity::fresh();
  std::atomic<bool> ended = false;
  bool walking = false;  ///< No tape records its own backward pass.

  std::vector<Entry> entries;
  Node nodes = 0;
  std::vector<std::pair<Id, Node>> tensors;  ///< In rising order of id.
  std::unordered_map<Id, Node> parameters;

  Node find(Id id) const;
  bool follows(Id id) const { return (id & parameter_bit) != 0 || find(id) != no_node; }

  /// The node of a tensor that the tape follows; a parameter gets one at its first use.
  Node node_of(Id id);
  Node add_tensor(Id id);

  Tensors gradient(const Tensor& y, const Tensor& dy, const std::vector<Target>& targets,
                   const GradientOptions& options);
};

/// This thread's tapes.
struct LiveTapes {
  std::vector<std::shared_ptr<Recording>> all;
  Id paused_before = 0;  ///< NoRecord pauses those that began before it.

  static LiveTapes& here();

  bool is_recording(const Recording& tape) const {
    return !tape.ended && !tape.walking && tape.began > paused_before;
  }
  bool any_recording() const;
};

}  // namespace tare
