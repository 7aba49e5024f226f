#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "gaps.hpp"
#include "lib/pool.hpp"

namespace tare {

class Operation;
struct RuleCall;

/// Follows one call of a backward rule under an outer tape, to find where it leaves the tape. It
/// does nothing unless it `is_wanted`. A result has a gap if
/// - ops did not compute it from dy;
/// - a constant went into it that is the `value()` of a followed tensor, or that the op's forward
///   pass made and the rule captured;
/// - or the rule read the elements of a followed tensor.
class RuleWatch {
 public:
  RuleWatch(const RuleCall& call, bool is_wanted);
  RuleWatch(const RuleWatch&) = delete;
  RuleWatch& operator=(const RuleWatch&) = delete;
  ~RuleWatch();

  void note_op(std::span<Tensor> outputs, std::span<const Tensor> inputs, bool is_differentiable);

  /// The rule took a saved tensor's Array, as every op on it does too.
  void note_value(const Tensor& saved);
  void note_elements_read(const Tensor& x);

  /// The rule means x as a constant.
  void note_constant(const Tensor& x);

  /// The rule makes a tape to run a forward pass again, whose constants are that pass's own affair.
  void note_tape() { is_replay_ = true; }

  /// They were computed from dy.
  void note_derived(std::span<const Tensor> tensors);

  /// Gives the rule's results their gaps.
  void mark(Tensors& gradients) const;

 private:
  struct Buffer {
    Buffers::Buffer held;  // so that no other array gets its address
    Id id = 0;             // of a followed tensor in it
    bool is_constant = false;
    bool is_derived_constant = false;
    bool went_to_an_op = false;
  };

  Buffer& buffer_of(const Tensor& x);
  void note_tensor(const Tensor& x);
  bool is_derived(const Tensor& x) const;
  void add_sources_of(const Tensor& constant, std::vector<Id>& sources);
  void add_gaps(std::span<Tensor> tensors, const std::vector<Id>& sources) const;

  const Operation& operation_;
  const Tensors& dy_;
  RuleWatch* outer_;
  bool is_wanted_;
  bool is_replay_ = false;
  bool uses_constant_ = false;
  std::unordered_map<const void*, Buffer, std::hash<const void*>, std::equal_to<>,
                     PoolAllocator<std::pair<const void* const, Buffer>>>
      buffers_;
  std::vector<Id, PoolAllocator<Id>> derived_;  // in rising order
  std::vector<const void*, PoolAllocator<const void*>> values_taken_;
  std::vector<Id> elements_read_;
};

}  // namespace tare
