#include "trial.hpp"

#include <utility>

namespace tare {
namespace {

thread_local Trial* innermost = nullptr;

}  // namespace

Trial::Trial() : outer_{std::exchange(innermost, this)} {}

Trial::~Trial() {
  for (auto undo = undo_.rbegin(); undo != undo_.rend(); ++undo) (*undo)();
  if (default_generator().position() != generator_.position() ||
      default_generator().seed() != generator_.seed()) {
    default_generator() = generator_;
  }
  innermost = outer_;
}

Trial* Trial::current() { return innermost; }

}  // namespace tare
