#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <tare/optimizers.hpp>
#include <vector>

namespace tare {

/// The settings of L-BFGS. They are PyTorch's, except that the line search is on by default, and
/// that with it the default `max_eval` is at least 25.
struct LBFGSOptions {
  double learning_rate = 1;         ///< The step length that is tried first.
  Index max_iter = 20;              ///< Iterations in one `step`.
  std::optional<Index> max_eval{};  ///< Evaluations in one `step`; by default, max_iter * 5 / 4.
  double tolerance_grad = 1e-7;     ///< On the largest element of the gradient.
  double tolerance_change = 1e-9;   ///< On the changes of the loss and of the parameters.
  Index history_size = 100;         ///< Each entry is two copies of the parameters.
  bool strong_wolfe = true;         ///< If false, there is no line search.
};

/// Why a step of L-BFGS ended: the setting that it reached. Without a line search it also ends,
/// `not_finite`, in front of a point where the loss or its gradient is NaN or infinite.
enum class LBFGSStop { tolerance_grad, tolerance_change, max_iter, max_eval, not_finite };

/// What a step of L-BFGS did.
struct LBFGSResult {
  double initial_loss = 0;
  double loss = 0;  ///< At the parameters that it left.
  Index iterations = 0;
  Index evaluations = 0;
  LBFGSStop stop = LBFGSStop::max_iter;

  /// Whether it reached one of the tolerances.
  bool converged() const {
    return stop == LBFGSStop::tolerance_grad || stop == LBFGSStop::tolerance_change;
  }
};

/// Limited-memory BFGS with a strong Wolfe line search, for smooth losses without noise. It has no
/// groups, and cannot step from gradients alone, as `fit` would have it.
class LBFGS : public Optimizer {
 public:
  /// Throws if a setting is out of range.
  explicit LBFGS(const Parameters& parameters, const LBFGSOptions& options = {});

  /// Takes up to `max_iter` iterations on the trainable parameters. It calls `loss` under a tape
  /// of its own, for a one-element result. The line search backs away from NaN and infinity.
  /// Throws if the loss or its gradient is not finite at the start, if it depends on none of the
  /// parameters, or if one has 16 bits. After any throw, they hold the last accepted point.
  LBFGSResult step(const std::function<Tensor()>& loss);

  void set_group(const Parameters& parameters, const GroupOptions& options) = delete;

 private:
  friend struct OptimizerState;

  // A step s, and the change y of the gradient over it.
  struct Pair {
    Pair(Array step, Array change);

    Array s;
    Array y;
    double curvature;  // s · y
  };

  // The vectors are all the trainable parameters, end to end.
  struct History {
    std::vector<Parameter> parameters{};
    std::deque<Pair> pairs{};
    Array last_step{};  // empty before the first iteration
    Array last_gradient{};
  };

  void update(Array& weight, const Array& gradient, State& state) const override;
  void remember(const Array& gradient);
  Array direction(const Array& gradient) const;

  LBFGSOptions options_;
  History history_;
};

}  // namespace tare
