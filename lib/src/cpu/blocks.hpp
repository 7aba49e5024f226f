#pragma once

#include <algorithm>
#include <tare/shape.hpp>

namespace tare::raw {

/// Cuts [begin, end) at the multiples of `size`, and calls `body(block, first, last)` for each
/// part, with positions inside its block. Not for the loops that are compiled for each CPU.
template <class Body>
void for_each_block(Index begin, Index end, Index size, const Body& body) {
  for (Index block = begin / size; block * size < end; ++block)
    body(block, std::max<Index>(begin - block * size, 0), std::min(end - block * size, size));
}

}  // namespace tare::raw
