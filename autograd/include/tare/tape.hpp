#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <tare/gradients.hpp>
#include <tare/record.hpp>
#include <vector>

namespace tare {

/// How a tape behaves.
struct TapeOptions {
  /// Keep recording, and keep the saved values, after `gradient`.
  bool reusable = false;

  /// Keep every op, differentiable or not, with its values and gradients, for <tare/pictures.hpp>.
  bool trace = false;

  /// Throw at the first op, forward or backward, whose result holds NaN or an infinity. An op may
  /// pass on a -infinity that it was given, as in a mask.
  bool detect_nan = false;
};

/// How `Tape::gradient` behaves.
struct GradientOptions {
  /// Give zeros for an input that y does not depend on, instead of throwing. Optimizers skip such a
  /// parameter.
  bool allow_unused = false;
};

/// An op as a tape recorded it.
struct RecordedOp {
  std::string name;
  Attributes attributes;
};

/// Records, while it lives, this thread's ops on trainable parameters and watched tensors. Tapes
/// nest: each records the backward passes of the others, which gives higher derivatives.
class Tape {
 public:
  explicit Tape(const TapeOptions& options = {});
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// The same value under an identity that this tape follows. Throws unless it is floating.
  [[nodiscard]] Tensor watch(const Tensor& x);
  [[nodiscard]] Tensor watch(const Tensor& x, std::string_view name);

  /// What pictures of this tape call x.
  void set_name(const Tensor& x, std::string_view name);

  /// The gradient of a one-element y with respect to x: a tensor, a list, or parameters, of which
  /// frozen ones are left out. Unless the tape is reusable, this ends it and a second call throws.
  /// Throws if y does not depend on one of them, or depends on it through a step that this tape
  /// could not record: an op on another thread, its own backward pass, or a raw backward rule.
  Tensor gradient(const Tensor& y, const Tensor& x, const GradientOptions& options = {});
  Tensors gradient(const Tensor& y, const Tensors& x, const GradientOptions& options = {});
  Tensors gradient(const Tensor& y, std::initializer_list<Tensor> x,
                   const GradientOptions& options = {});
  Gradients gradient(const Tensor& y, const Parameters& x, const GradientOptions& options = {});

  /// The same for any y, given `dy` with its shape and dtype: the gradient of sum(y * dy).
  Tensor gradient(const Tensor& y, const Tensor& x, const Tensor& dy,
                  const GradientOptions& options = {});
  Tensors gradient(const Tensor& y, const Tensors& x, const Tensor& dy,
                   const GradientOptions& options = {});
  Tensors gradient(const Tensor& y, std::initializer_list<Tensor> x, const Tensor& dy,
                   const GradientOptions& options = {});
  Gradients gradient(const Tensor& y, const Parameters& x, const Tensor& dy,
                     const GradientOptions& options = {});

  /// What it holds, in order; nothing once it is spent.
  std::vector<RecordedOp> ops() const;

  /// Prints one line for each recorded op.
  friend std::ostream& operator<<(std::ostream& out, const Tape& tape);

 private:
  friend struct Trace;
  std::shared_ptr<struct Recording> recording_;
};

/// Pauses this thread's live tapes for a scope. A tape made inside the scope records as usual.
/// What the scope computes is a constant to the tapes of other threads too.
class NoRecord {
 public:
  NoRecord();
  NoRecord(const NoRecord&) = delete;
  NoRecord& operator=(const NoRecord&) = delete;
  ~NoRecord();

 private:
  std::uint64_t paused_before_;
};

}  // namespace tare
