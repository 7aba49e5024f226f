// The catalogue's entries for the recurrent layers.

#include "entries.hpp"

namespace tare {

std::vector<Op> recurrent_entries() {
  std::vector<Op> ops;
  return ops;
}

}  // namespace tare
