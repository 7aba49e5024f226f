// The catalogue's entries for linear algebra.

#include "entries.hpp"

namespace tare {

std::vector<Op> linalg_entries() {
  std::vector<Op> ops;
  return ops;
}

}  // namespace tare
