// The catalogue's entries for indexing, ordering and einsum.

#include "entries.hpp"

namespace tare {

std::vector<Op> indexing_entries() {
  std::vector<Op> ops;
  return ops;
}

}  // namespace tare
