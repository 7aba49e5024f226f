// Rotating pairs of features by angles that grow with their position.
#pragma once

#include <string_view>
#include <tare/array.hpp>

namespace tare::raw {

inline constexpr std::string_view rotary_op = "rotary_embedding";

struct RotarySettings {
  double base;
  bool interleaved;
  Index width;  ///< Of the part of the last axis that is rotated.
  Index offset;
  int axis;  ///< Of the sequence.
};

/// The angle of each pair at position 1, in f64.
Array rotary_frequencies(double base, Index width);

/// The rotation of arrays of one shape and dtype.
class PairRotation {
 public:
  /// `positions` may be left out. Throws if the settings or the positions do not fit x.
  PairRotation(const Array& x, const Array& positions, const RotarySettings& settings);

  Array operator()(const Array& x, bool inverse) const;

 private:
  Array cosines_;  // [1 or N, length, pairs], in the work dtype
  Array sines_;
  int axis_ = 0;
  bool interleaved_;
};

}  // namespace tare::raw
