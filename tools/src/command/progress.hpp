#pragma once

#include <chrono>
#include <string>
#include <tare/shape.hpp>

namespace tare::command {

/// Shows on standard error how a run is going: as a bar on a terminal, else as a line now and then.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  /// `unit` is what the rate counts, such as "images".
  Progress(Index total_steps, Index epochs, std::string unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void step(Index epoch, Index examples, double loss);

  /// Takes the bar away, so that a line can be printed.
  void clear();

 private:
  Index total_steps_;
  Index epochs_;
  std::string unit_;
  bool on_terminal_;
  bool bar_is_shown_ = false;
  Index steps_ = 0;
  Index examples_ = 0;
  double recent_loss_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

}  // namespace tare::command
