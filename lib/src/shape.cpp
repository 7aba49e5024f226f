#include <ostream>
#include <tare/shape.hpp>

#include "lib/fail.hpp"

namespace tare {

void Shape::push_back(Index size) {
  if (rank_ == max_rank) fail("shape: more than {} axes (the first are {})", max_rank, *this);
  sizes_[position(rank_++)] = size;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return '[' + text + ']';
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace tare
