#pragma once

#include <stdexcept>

namespace tare {

/// The one exception that tare throws. Its message names the op or file, the cause and the values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tare
