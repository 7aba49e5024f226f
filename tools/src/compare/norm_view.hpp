// The inputs of any mean and variance norm, in one shape.
#pragma once

#include "tools/compare.hpp"

namespace tare {

/// x is viewed as [samples, groups, channels of a group, positions], in f64, and a value for each
/// set broadcasts against that. The samples of layer and RMS norm are its rows.
struct NormView {
  /// The op has accepted the inputs, and x is not empty.
  NormView(const Op& op, const Named& given, const Settings& attributes);

  Tensor viewed(const Tensor& like_x) const;
  Tensor restored(const Tensor& view) const;
  Tensor parameter(const Tensor& given, double absent) const;

  /// Whether that parameter has x's rank, so that its sums are in x's shape and not in the view.
  bool broadcasts(const char* name) const;

  /// The sums for the gradient of the parameter of that name.
  Tensor summed_as(const Tensor& view, const char* name) const;
  bool is_per_sample(const char* name) const;

  /// Where positions are before those lengths.
  Tensor before(const Tensor& lengths) const;

  /// With 0 in the padding.
  Tensor masked(const Tensor& view) const;

  /// Without the padding; 0 for an empty set.
  Tensor set_mean(const Tensor& view) const;

  /// With the padding.
  Index set_size() const;

  /// The activation of z, and its derivative.
  std::pair<Tensor, Tensor> activate(const Tensor& z) const;

  /// The weight of the batch in the running statistics; nothing if they are not updated.
  std::optional<double> batch_weight() const;

  Named inputs;
  Settings settings;
  bool by_position;
  Layout layout;
  bool measures;  ///< The statistics, and does not read running ones.
  bool centres;
  bool adds;  ///< The residual before the norm, and not before the activation.
  double eps;
  double offset;
  Shape channels_second;
  Shape shape;
  Axes set_axes;

  Tensor valid;     ///< Undefined without lengths.
  Tensor count;     ///< Of each set's elements.
  Tensor x;         ///< What is normalized: the rounded sum, if the op adds.
  Tensor dy;        ///< May be undefined.
  Tensor residual;  ///< What is added before the activation, or 0.
  Tensor dsum;      ///< Or 0.
  Tensor scale;     ///< offset + gamma, or 1.
  Tensor beta;
  Tensor mean;
  Tensor deviation;
  Tensor variance;
};

}  // namespace tare
