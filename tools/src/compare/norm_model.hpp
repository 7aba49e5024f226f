// The norms in plain f64 ops, with switches for the usual mistakes.
#pragma once

#include "tools/compare.hpp"

namespace tare {

struct NormMistake {
  bool eps_outside_root = false;
  bool unbiased = false;
  bool usual_dx = false;  ///< The formula of dx is not adapted to those two.
  bool no_mean_term = false;
  bool no_projection_term = false;
  Index samples_left_out = 0;  ///< The last ones, of dgamma and dbeta.
};

/// A mean and variance norm on given inputs. Inside, x is [samples, groups, channels of a group,
/// positions], and a value for each set broadcasts against that.
class NormModel {
 public:
  /// The inputs are f64, and the op has accepted them.
  NormModel(const Op& op, const Named& inputs, const Settings& settings);

  /// Those of y, rstd and the gradients that there are.
  Named outputs(const NormMistake& mistake) const;

  /// As the accuracy contract has them.
  Named sizes(double share) const;

  /// For the output of that name, whose elements have those sizes.
  Rounding rounding(std::string_view output, const Tensor& size, DType dtype) const;

  Index samples() const { return view_[0]; }
  bool measures_statistics() const { return measures_; }
  Index set_size() const;

  /// |mean| / sqrt(variance + eps) for each set.
  Tensor mean_over_spread() const;

  /// A value for each set, as one for each element of that output.
  Tensor spread(std::string_view output, const Tensor& for_each_set) const;

  /// What errors in the statistics do to each element of dx: `shift` in the mean and the other
  /// sums, and `scale` in rstd. Nothing under an activation, whose derivative they move as well.
  Tensor error_of_dx(const Tensor& shift, const Tensor& scale) const;

  /// The root mean square in each set, of something with the shape of x.
  Tensor set_rms(const Tensor& like_x) const;

  /// For each set, the errors in the statistics that best account for y.
  struct Statistics {
    Tensor scale;   ///< rstd's, relative.
    Tensor shift;   ///< The mean's, in standard deviations.
    bool explains;  ///< What they leave is within the share.
  };
  /// Nothing under an activation.
  std::optional<Statistics> statistics_behind(const Tensor& y,
                                              const Tensor& share_for_each_set) const;

  /// The worst relative error when the sums are made one term after another in f32.
  double error_of_plain_sums() const;

  /// The terms in one sum for dgamma or dbeta; 0 if there are none.
  Index parameter_terms() const;

 private:
  Tensor viewed(const Tensor& like_x) const;
  Tensor restored(const Tensor& view) const;
  Tensor parameter(const Tensor& given, double absent) const;
  Tensor set_mean(const Tensor& view) const;
  Tensor sum_like(const Tensor& view, const Tensor& parameter) const;

  /// The activation of z, and dy times its derivative.
  std::pair<Tensor, Tensor> activate(const Tensor& z) const;

  /// How much that gradient changes within `share` of z, as at a corner.
  Tensor doubt(const Tensor& xhat, double share) const;

  Rounding rounding_of_y(const Tensor& size, DType dtype) const;
  Rounding rounding_of_dx(const Tensor& size, DType dtype) const;

  Named inputs_;
  Settings settings_;
  bool by_position_;
  Layout layout_;
  bool measures_;
  bool centres_;
  double eps_;
  Shape channels_second_;
  Shape view_;
  Axes set_axes_;
  Tensor x_, dy_, gamma_, beta_, mean_, deviation_, variance_;
};

}  // namespace tare
