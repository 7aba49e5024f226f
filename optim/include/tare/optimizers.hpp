// The optimizers. Their update rules and defaults are PyTorch's.
#pragma once

#include <tare/gradients.hpp>
#include <vector>

namespace tare {

/// Refills parameters from their gradients.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates each of its trainable parameters that has a gradient. It throws, and changes nothing,
  /// if one of those gradients is not finite, or if all of them belong to other parameters.
  void step(const Gradients& gradients);

  double learning_rate() const { return learning_rate_; }

  /// For a schedule. Throws unless it is finite and 0 or more.
  void set_learning_rate(double learning_rate);

 protected:
  /// What is kept for one parameter. Moments start as zeros, in f64 for f64 and otherwise in f32.
  struct State {
    Index steps = 0;  ///< Including this one.
    std::vector<Array> moments;
  };

  Optimizer(const char* name, const Parameters& parameters, double learning_rate, int moments);
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;

  /// Updates one weight in place. The gradient has its shape and dtype.
  virtual void update(Array& weight, const Array& gradient, State& state,
                      double learning_rate) const = 0;

 private:
  struct Member {
    NamedParameter named;
    State state;
  };

  const char* name_;
  std::vector<Member> members_;
  double learning_rate_ = 0;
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
  void update(Array& weight, const Array& gradient, State& state,
              double learning_rate) const override;
  SGDOptions options_;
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
class AdamW : public Optimizer {
 public:
  /// Throws if a setting is out of range.
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});

 private:
  void update(Array& weight, const Array& gradient, State& state,
              double learning_rate) const override;
  AdamWOptions options_;
};

}  // namespace tare
