// A schedule is a function from the number of updates so far to a learning rate:
//   optimizer.set_learning_rate(schedule(step));
#pragma once

#include <tare/shape.hpp>

namespace tare {

/// The shape of a one-cycle schedule.
struct OneCycleOptions {
  double pct_start = 0.3;         ///< The share of the steps that rise.
  double div_factor = 25;         ///< The peak over the first rate.
  double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// PyTorch's OneCycleLR: a cosine up to `peak`, and a longer one down. It leaves momentum alone.
class OneCycle {
 public:
  /// Throws if a setting is out of range.
  OneCycle(double peak, Index steps, const OneCycleOptions& options = {});

  /// The rate of an update, counted from 0. Past the end it stays at the last one.
  double operator()(Index step) const;

 private:
  double peak_;
  Index steps_;
  OneCycleOptions options_;
};

}  // namespace tare
