#pragma once

#include <functional>
#include <tare/generator.hpp>
#include <vector>

namespace tare {

/// A scope in which a function is evaluated for a gradient check. On this thread, parameters read
/// as f64; at its end, every refill and every draw from the default generator is undone.
class Trial {
 public:
  Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  /// The innermost one on this thread, or null.
  static Trial* current();

  void on_exit(std::function<void()> undo) { undo_.push_back(std::move(undo)); }

 private:
  Trial* outer_;
  Generator generator_ = default_generator();
  std::vector<std::function<void()>> undo_;
};

}  // namespace tare
