// The optimizers. Their update rules and defaults are PyTorch's.
#pragma once

#include <cstdint>
#include <optional>
#include <tare/gradients.hpp>
#include <unordered_map>
#include <vector>

namespace tare {

/// How a group of parameters differs from the rest. What is not set stays as it was.
struct GroupOptions {
  /// Times the optimizer's, so that a schedule moves all groups.
  std::optional<double> learning_rate_scale{};
  std::optional<double> weight_decay{};  ///< By default, the optimizer's.
};

/// Refills parameters from their gradients. It steps an f32 copy of each f16 or bf16 weight (the
/// master weight), so that updates too small for 16 bits add up.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates each of its trainable parameters that has a gradient and that the loss used. It
  /// throws, and changes nothing, if one of those gradients is not finite, if all of them belong to
  /// other parameters, or if one is for a parameter that `fold_batch_norm` put in the place of its
  /// own.
  void step(const Gradients& gradients);

  double learning_rate() const { return learning_rate_; }

  /// For a schedule. Throws unless it is finite and 0 or more.
  void set_learning_rate(double learning_rate);

  /// Gives those parameters settings of their own, and takes on any that it did not have:
  ///   optimizer.set_group(norms_and_biases(model), {.weight_decay = 0});
  /// Throws if a setting is negative or not finite.
  void set_group(const Parameters& parameters, const GroupOptions& options);

 protected:
  /// What is kept for one parameter. Moments start as zeros, in f64 for f64 and otherwise in f32.
  struct State {
    Index steps = 0;  ///< Including this one.
    std::vector<Array> moments;
    double learning_rate = 0;  ///< This step's, for its group.
    double weight_decay = 0;
  };

  Optimizer(const char* name, const Parameters& parameters, double learning_rate,
            double weight_decay, int moments);
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;

  /// Updates one weight in place. It is f32 or f64, and the gradient has its shape and dtype.
  virtual void update(Array& weight, const Array& gradient, State& state) const = 0;

 private:
  friend struct OptimizerState;

  struct Member {
    NamedParameter named;
    State state{};
    GroupOptions group{};
    Array master{};
    std::optional<std::uint64_t> version{};  ///< The parameter's, when `master` last filled it.
  };

  void refuse_replacements(const Gradients& gradients) const;
  void prepare(Member& member) const;

  const char* name_;
  std::vector<Member> members_;
  std::unordered_map<std::uint64_t, std::size_t> positions_;
  double learning_rate_ = 0;
  double weight_decay_;
  int moments_;
};

/// The settings of SGD.
struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< Added to the gradient, times the weight.
  bool nesterov = false;
};

/// Stochastic gradient descent: velocity = momentum * velocity + g; w -= learning_rate * velocity.
class SGD : public Optimizer {
 public:
  /// Throws if a setting is out of range.
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {});

 private:
  void update(Array& weight, const Array& gradient, State& state) const override;
  SGDOptions options_;
};

/// The settings of Adam.
struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient, times the weight.
};

/// Steps of the gradient's running mean over its running root mean square, both corrected for
/// having started at 0.
class Adam : public Optimizer {
 public:
  /// Throws if a setting is out of range.
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {})
      : Adam{parameters, options, false} {}

 private:
  friend class AdamW;
  Adam(const Parameters& parameters, const AdamOptions& options, bool decoupled);
  void update(Array& weight, const Array& gradient, State& state) const override;

  AdamOptions options_;
  bool decoupled_;
};

/// The settings of AdamW.
struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;  ///< Each step shrinks the weight by learning_rate * weight_decay.
};

/// Adam with decoupled weight decay.
class AdamW : public Adam {
 public:
  /// Throws if a setting is out of range.
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {})
      : Adam{parameters,
             {options.learning_rate, options.beta1, options.beta2, options.eps,
              options.weight_decay},
             true} {}
};

/// The settings of RMSprop.
struct RMSpropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;  ///< The old value's weight in the running mean square.
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient, times the weight.
  double momentum = 0;
};

/// Steps of the gradient over its running root mean square.
class RMSprop : public Optimizer {
 public:
  /// Throws if a setting is out of range.
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& options = {});

 private:
  void update(Array& weight, const Array& gradient, State& state) const override;
  RMSpropOptions options_;
};

}  // namespace tare
