// Steps of a computation that a tape could not record. A tensor carries those that lie behind it,
// so that `gradient` throws where it would otherwise lose a term.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <tare/record.hpp>
#include <vector>

#include "autograd/identity.hpp"

namespace tare {

struct LiveTapes;
struct Recording;
struct Target;

/// An unrecorded step from the tensor or parameter `source`.
struct Gap {
  enum Cause {
    other_thread,  ///< Missed by the tapes of every thread but `owner`.
    own_gradient,  ///< The backward pass of the tape that began at `owner`.
    raw_rule,      ///< The rule of `op`, which that tape could not follow.
    recomputed,    ///< The first run of a function under `recompute`, hidden from that tape.
  };

  Cause cause;
  Id source;
  Id owner;
  std::string op{};
  Id time = Identity::fresh();

  bool is_missed_by(const Recording& tape) const;

  /// Throws, with the remedy. The gap hides a part of the gradient of `target`.
  [[noreturn]] void refuse(std::string_view target) const;
};

/// What a tensor carries beside its id; most carry nothing.
struct Lineage {
  bool is_refilled = false;  ///< For a tensor that was taken from a parameter.

  std::vector<Gap> gaps{};
  std::vector<std::shared_ptr<const Lineage>> parents{};
  int depth = 0;
  Id latest = 0;  ///< The time of the newest gap, here or in a parent.
};

std::vector<Gap> gaps_behind(const Tensor& x);

/// Throws if a gap lies between one of the targets and y, unless an observer allows it.
void refuse_gaps(const Recording& tape, const Tensor& y, std::span<const Target> targets);

/// Every thread must know of a tape while it lives. `announce` returns the time of its beginning.
Id announce_tape();
void withdraw_tape(Id began);

/// Whether an op on a and b may leave a gap, or has one behind it.
bool may_have_gaps(const LiveTapes& live, const Tensor& a, const Tensor& b);

/// Gives an op's outputs the gaps behind its inputs, and the one that it is to other threads'
/// tapes.
void pass_on_gaps(const LiveTapes& live, std::span<Tensor> outputs, std::span<const Tensor> inputs);

/// The same for a whole backward pass, which is a gap to its own tape.
void pass_on_gaps(const Recording& tape, std::span<Tensor> gradients, const Tensor& y,
                  const Tensor& dy);

/// The same for a sum that is made in place.
void inherit_gaps(Tensor& total, const Tensor& contribution);

void add_gaps(std::span<Tensor> tensors, const std::vector<Gap>& gaps);

}  // namespace tare
