#include <ostream>
#include <tare/shape.hpp>

namespace tare {

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape)
    text += (text.empty() ? "" : ", ") +
            (size == Shape::too_many_axes ? "... over 8 axes" : std::to_string(size));
  return '[' + text + ']';
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace tare
