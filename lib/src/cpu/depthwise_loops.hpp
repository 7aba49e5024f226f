// Convolutions in which each filter sees one channel.
#pragma once

#include <tare/shape.hpp>

namespace tare::raw {

/// Where a tap lies in a padded plane, from the place of its output, and which weight it takes.
struct PlaneTap {
  Index offset;
  Index weight;
};

/// Up to three taps that lie in successive rows, and so share their loads.
struct TapColumn {
  PlaneTap top;
  Index weight_step;
  Index height;
};

/// A padded plane that has a vector to spare at its end, and the outputs that are made from it.
struct PaddedPlane {
  const float* data;
  Index pitch;
  const PlaneTap* taps;
  Index tap_count;
  const TapColumn* columns;  ///< The same taps.
  Index column_count;
  Size2d outputs;
};

inline constexpr Index pixels_at_once = 4;

/// A tap of a few channels-last outputs: its weights, and the pixel that each of them sees.
struct PixelTap {
  const float* weights;
  const float* inputs[pixels_at_once];
};

/// The pixels that a tap joins along a row, and the sums of their products, in whole vectors.
struct TapRun {
  const float* x;
  const float* dy;
  Index count;
  float* sums;
};

struct DepthwiseLoops {
  /// It prefetches as many floats from `next` as it makes.
  void (*correlate_plane)(const PaddedPlane&, const float* weights, float bias, float* y,
                          const float* next);

  /// Adds to the gradient of each weight. The rows of dy follow each other.
  void (*plane_weight_gradient)(const PaddedPlane&, const float* dy, double* dw);

  /// Joins the planes of a stride's phases, which lie one after another, into one of `size`. Each
  /// has as many rows and columns as the first needs.
  void (*merge_phases)(const float* phases, Size2d stride, Size2d size, bool accumulate, float* to);

  /// There are at least as many channels as lanes.
  void (*correlate_pixels)(const PixelTap*, Index tap_count, Index channels, const float* bias,
                           float* const* outputs);

  /// `stride` is in pixels of x.
  void (*pixel_weight_gradient)(const TapRun*, Index tap_count, Index channels, Index stride);
};

}  // namespace tare::raw
