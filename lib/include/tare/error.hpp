#pragma once

#include <stdexcept>

namespace tare {

/// The one exception that tare throws. Its message names the op or file, the cause and the values.
/// An array that memory cannot hold gives one too; a standard container gives std::bad_alloc.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tare
