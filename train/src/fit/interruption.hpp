#pragma once

namespace tare {

/// While it lives, a first SIGINT or SIGTERM is only noted, and a second ends the program as usual.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  bool has_come() const;
};

}  // namespace tare
