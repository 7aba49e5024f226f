#pragma once

#include <tare/generator.hpp>

namespace tare {

/// Undoes, at the end of a scope, the draws from the default generator.
class Rewind {
 public:
  Rewind() = default;
  Rewind(const Rewind&) = delete;
  Rewind& operator=(const Rewind&) = delete;
  ~Rewind() {
    Generator& now = default_generator();
    if (now.seed() != before_.seed() || now.position() != before_.position()) now = before_;
  }

 private:
  Generator before_ = default_generator();
};

}  // namespace tare
