// The SIMD loops behind every mean and variance norm. They see one block of x as channels by
// positions, and know nothing of which channels share statistics: norm_passes.cpp does.
//
// There are two families. In one, each channel's positions are a contiguous run; in the other,
// they run down a column. W is the work type, and every sum is kept in f64.
#pragma once

#include <tare/dtype.hpp>
#include <tare/norm_settings.hpp>
#include <tare/shape.hpp>

namespace tare::kernels {

/// For bf16, up to this many terms at a time are first added in f32. That errs by at most 5e-7 of
/// their magnitudes. An outlier among 2^25 can magnify the error 5,800 times, which is within
/// bf16's share of the accuracy contract, and no other dtype's.
inline constexpr Index short_sum = 16;
constexpr bool has_short_sums(DType dtype) { return dtype == DType::bf16; }

/// Arrays with one value for each channel of a block.
template <class W>
struct Coefficients {
  W* centre;  ///< The mean, rounded to W.
  W* rstd;
  W* offset;  ///< (centre - mean) * rstd, which restores what that rounding lost.
  W* gamma;
  W* beta;
  W* mean_g;   ///< mean(g) over the channel's set, where g = dy * act' * gamma.
  W* mean_gx;  ///< mean(g * xhat)
};

/// Layer and RMS norm's gamma or beta, which goes by position. A mask of 0 repeats one vector.
template <class W>
struct ByPosition {
  const W* values = nullptr;
  Index mask = 0;
};

/// A gradient that goes by position. A few rows at a time are summed in W, and those sums in f64.
template <class W>
struct PositionSums {
  W* recent = nullptr;       ///< Null if there is no room for it.
  double* totals = nullptr;  ///< Null if the gradient is not wanted.
};

template <class W>
struct Block {
  DType dtype;
  Activation activation;
  Index channels;
  Index positions;
  Index stride;  ///< From one run to the next, or from one row of the columns to the next.

  const void* x;
  const void* dy;
  void* result;  ///< y or dx; null if dx is not wanted.
  bool in_place;
  bool
      keeps_d;  ///< `gradient_sums` leaves d in `result`, as a smooth activation is slow to repeat.

  Coefficients<W> coefficients;
  ByPosition<W> gamma;  ///< If set, these replace the coefficients' gamma and beta.
  ByPosition<W> beta;
  bool statistics_are_constant;

  PositionSums<W> dgamma;
  PositionSums<W> dbeta;
  Index first_row;

  double* first;  ///< Two sums for each channel, added to. Padded to whole vectors.
  double* second;
};

template <class W>
struct NormLoops {
  using Loop = void (*)(const Block<W>&);

  Loop moments;          ///< Σ x and Σ x²
  Loop centred_moments;  ///< The same of x - centre.
  Loop normalize;        ///< y
  Loop gradient_sums;    ///< Σ d and Σ d * (x - centre), where d = dy * act' (times a gamma by
                       ///< position). In short sums the second is times rstd, to keep it in range.
  Loop input_gradient;  ///< dx, and the sums of a dgamma and dbeta that go by position.
};

struct RunLoops {
  NormLoops<float> narrow;
  NormLoops<double> wide;
};

struct ColumnLoops : RunLoops {};

}  // namespace tare::kernels
