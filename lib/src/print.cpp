#include <algorithm>
#include <ostream>
#include <tare/array.hpp>

#include "lib/fail.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

constexpr Index most_shown_whole = 1000;
constexpr Index shown_at_each_end = 3;

class Printer {
 public:
  Printer(const Array& array, int digits) : array_{array}, digits_{digits} {}

  std::string text() {
    block(0, 0);  // a first pass finds the width of the columns
    return block(0, 0);
  }

 private:
  std::string element(Index index) {
    const std::string text = with_element(array_.dtype(), [&]<class T>(T) {
      const T value = array_.span<T>()[static_cast<std::size_t>(index)];
      if constexpr (std::is_integral_v<T>) {
        return fmt::format("{}", value);
      } else {
        return fmt::format("{:.{}g}", static_cast<double>(value), digits_);
      }
    });
    if (array_.rank() > 1) width_ = std::max(width_, text.size());
    return fmt::format("{:>{}}", text, width_);
  }

  std::string block(int axis, Index first) {
    if (axis >= std::min(array_.rank(), Shape::max_rank)) return element(first);
    const auto axes_inside = static_cast<std::size_t>(array_.rank() - axis - 1);
    const std::string separator =
        "," + std::string(axes_inside, '\n') + std::string(axes_inside == 0 ? 1 : axis + 1, ' ');
    const Index count = array_.shape()[axis];
    const bool shortened = array_.size() > most_shown_whole && count > 2 * shown_at_each_end;
    std::string text = "[";
    for (Index i = 0; i < count; ++i) {
      if (i > 0) text += separator;
      if (shortened && i == shown_at_each_end) {
        text += "..." + separator;
        i = count - shown_at_each_end;
      }
      text += block(axis + 1, first + i * array_.shape().elements(axis + 1));
    }
    return text + ']';
  }

  const Array& array_;
  int digits_;
  std::size_t width_ = 1;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

std::ostream& operator<<(std::ostream& out, const Array& array) {
  if (array.size() == 0) return out << "[] (" << describe(array) << ')';
  return out << Printer{array, static_cast<int>(out.precision())}.text();
}

}  // namespace tare
