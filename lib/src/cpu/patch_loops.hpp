// Copying blocks of images into cache and back, and multiplying them there.
#pragma once

#include <tare/shape.hpp>

namespace tare::raw {

inline constexpr Index floats_in_a_line = 16;

/// Rows that will soon be needed. A product prefetches them, a cache line for every few steps, so
/// that memory is not idle while it multiplies.
struct Upcoming {
  const float* data = nullptr;
  Index rows = 0;
  Index length = 0;
  Index pitch = 0;
};

/// c = a b, or c += a b, plus any bias. Each `_row` and `_column` is a stride. The rows of b, and
/// the bias of the columns, are read in whole vectors.
struct PatchProduct {
  Index rows;
  Index columns;
  Index depth;
  const float* a;
  Index a_row;
  Index a_column;
  const float* b;
  Index b_row;
  float* c;
  Index c_row;
  bool accumulate = false;
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  Upcoming upcoming{};
};

/// Evenly spaced places in some planes of an image, and where a buffer keeps their values. The
/// places may lie outside the image.
struct SampleGrid {
  Size2d image;
  Index pixel = 1;  ///< From pixel to pixel in the image.
  Size2d origin = 0;
  Size2d stride = 1;
  Size2d count;
  Index pitch;  ///< From row to row in the buffer.
  Index planes = 1;
  Index image_plane = 0;  ///< From plane to plane.
  Index buffer_plane = 0;
};

struct PatchLoops {
  Index lanes;
  void (*multiply)(const PatchProduct&);

  /// to[j * to_pitch + i] = from[i * from_pitch + j]
  void (*transpose)(const float* from, Index from_pitch, float* to, Index to_pitch, Index rows,
                    Index columns);

  /// Gives 0 outside the image. It writes a vector of zeros past the end of each plane.
  void (*gather)(const SampleGrid&, const float* image, float* buffer);

  /// The transpose of `gather`, added to the image, whose `pixel` must be 1.
  void (*scatter)(const SampleGrid&, const float* buffer, float* image);
};

}  // namespace tare::raw
