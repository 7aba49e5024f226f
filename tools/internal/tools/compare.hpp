// Judging somebody else's kernel by its inputs and outputs.
#pragma once

#include <optional>

#include "tools/catalogue.hpp"

namespace tare {

/// What 16-bit storage does to one output of an honest kernel, which computes in f32.
struct Rounding {
  Tensor size;  ///< Against which an element's error is measured.
  /// For each element, the root of the summed squares of what is rounded on the way to it.
  Tensor magnitude;
  /// Parts of the output that may be smaller than one element's rounding, and yet show in many.
  Tensors terms{};
};

/// An op's outputs in f64, and for each element the size against which an error in it is measured.
struct Expected {
  Named values;
  Named sizes;
  std::map<std::string, Rounding> roundings{};  ///< For a 16-bit dtype.

  Tensor size(const std::string& name, DType dtype) const {
    return size_of(dtype) == 2 ? roundings.at(name).size : sizes(name);
  }

  /// Takes another value as right, with room to round it where it is larger.
  void replace(const std::string& name, const Tensor& value);
};

/// Whether a norm's tensor of that name has the shape and dtype of x.
bool is_like_x(std::string_view name);

/// For outputs as coarse as `dtype`. `share` is the tolerance: within it of an activation's corner,
/// either derivative is right.
Expected expect(const Op& op, const Named& inputs, const Settings& settings, DType dtype,
                double share);

/// The share of its size by which honest rounding in that dtype can leave an element off.
double honest_share(DType dtype);

/// The least positive number of a floating dtype.
double smallest_of(DType dtype);

/// The three tests of an output.
enum class Measure {
  element,  ///< The worst element's error, relative to its size.
  rms,      ///< The whole tensor's error, relative to that of an honestly rounded kernel.
  term,     ///< The part of one term of the formula that is missing.
};

struct JudgedOutput {
  std::string name;
  Measure measure = Measure::element;  ///< The first that fails, if any does.
  double error = 0;
  double tolerance = 0;
  Shape element{};
  double got = 0;
  double expected = 0;
  Index wrong = 0;  ///< Elements past the tolerance.
  Index count = 0;
  double typical = 0;  ///< The root mean square of the errors, over the tolerance.
  bool is_truncated = false;
  double rms_error = 0;
  double rms_tolerance = 0;  ///< 0 if a tolerance was given, which is for each element alone.

  bool passes() const { return error <= tolerance; }
};

using Changes = std::map<std::string, std::string>;

struct Comparison {
  bool passes = false;
  std::vector<JudgedOutput> outputs{};
  std::string explanation{};
  Changes matches_with{};  ///< The attributes under which it would pass.
};

/// `tensors` holds the inputs and any of the outputs. Throws if the op refuses the inputs, or there
/// is no output to judge.
Comparison compare_op(const Op& op, const Named& tensors, const std::vector<std::string>& words,
                      std::optional<double> tolerance = {});

}  // namespace tare
