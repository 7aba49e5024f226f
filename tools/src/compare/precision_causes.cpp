// The right formula in too few digits. No kernel's rounding can be repeated exactly, so these ask
// whether the errors have the size and the form that the cause would give them.
#include <algorithm>
#include <cmath>
#include <set>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>

#include "causes.hpp"
#include "lib/fail.hpp"
#include "norm_model.hpp"

namespace tare {
namespace {

constexpr double large_mean = 8;  // in standard deviations
constexpr Index long_sum = 2048;
constexpr double unit_roundoff[] = {0x1p-53, 0x1p-24, 0x1p-11, 0x1p-8};  // in the order of DType

bool holds_only(const Tensor& x, DType dtype) {
  return sum((x.to(dtype).to(x.dtype()) != x) & (x == x)).item() == 0;
}

Cause truncation(DType dtype, std::string_view what) {
  return {
      fmt::format("precision is lost to truncating {}: the kernel cuts {} toward zero, where it "
                  "should round to nearest",
                  dtype, what)};
}

Cause long_sums(Index terms) {
  return {fmt::format(
      "precision is lost to long f32 sums, of up to {} terms: sum in blocks, or in f64", terms)};
}

std::optional<Cause> long_reduction(const Submission& given, const Expected& expected) {
  const std::string_view op = given.op->name;
  if ((op != "sum" && op != "mean" && op != "variance") || given.dtype() != DType::f32)
    return std::nullopt;
  const Index terms = given.inputs("x").size() / std::max<Index>(expected.values("y").size(), 1);
  const Tensor bound = scalar(std::min(static_cast<double>(terms) * 0x1p-25, 0.4));
  if (terms < long_sum || !all_pass(given.judge(expected, {{"y", bound}}))) return std::nullopt;
  return long_sums(terms);
}

// Whether rstd is off by about `loss`, and by more than the error of the mean accounts for. Nothing
// if the outputs do not show rstd.
std::optional<bool> variance_cancels(const Submission& given, const Expected& expected,
                                     const std::optional<NormModel::Statistics>& statistics,
                                     const Tensor& loss) {
  if (!statistics && !given.outputs.contains("rstd")) return std::nullopt;
  const Tensor rstd = expected.values("rstd");
  const Tensor scale = statistics
                           ? statistics->scale
                           : given.outputs("rstd").to(DType::f64).reshape(rstd.shape()) / rstd - 1;
  const auto typical = [](const Tensor& x) { return sqrt(mean(square(x))).item(); };
  const double shift = statistics ? typical(statistics->shift) : 0;
  // The root of a negative variance is NaN.
  return !(typical(scale) <=
           std::max(2 * shift + shift * shift, std::min(typical(loss) / 50, 0.05)));
}

}  // namespace

std::optional<Cause> sixteen_bit_arithmetic(const Submission& given, const Expected& expected,
                                            const Judged& judged) {
  const auto cut = std::find_if(judged.begin(), judged.end(),
                                [](const JudgedOutput& o) { return o.is_truncated; });
  if (cut != judged.end()) return truncation(given.outputs(cut->name).dtype(), cut->name);
  const auto is_varied = [](const auto& output) {
    const Array values = output.second.value().to(DType::f32);
    const auto* const bits = static_cast<const std::uint32_t*>(values.data());
    return std::set<std::uint32_t>(bits, bits + std::min<Index>(values.size(), 4096)).size() >= 8;
  };
  if (size_of(given.dtype()) == 2 ||
      std::none_of(given.outputs.begin(), given.outputs.end(), is_varied))
    return std::nullopt;

  for (const DType dtype : {DType::bf16, DType::f16}) {
    Submission narrow = given;
    narrow.tolerance.reset();
    bool has_narrow_output = false;
    for (auto& [name, value] : narrow.outputs) {
      if (value.size() < 8 || !holds_only(value, dtype)) continue;
      value = value.to(dtype);
      has_narrow_output = true;
    }
    const auto is_cut = [](const Judged& all) {
      return std::any_of(all.begin(), all.end(),
                         [](const JudgedOutput& o) { return o.is_truncated; });
    };
    const Judged as_narrow = narrow.judge(has_narrow_output ? narrow.expect() : expected);
    if (is_cut(as_narrow)) return truncation(dtype, "its results");

    for (const bool parameters_too : {false, true}) {
      Submission from_cut = narrow;
      for (auto& [name, value] : from_cut.inputs) {
        if (is_floating(value.dtype()) && (parameters_too || name == "x" || name == "dy"))
          value = truncated(value, dtype).to(value.dtype());
      }
      if (holds_only(given.inputs("x").defined() ? given.inputs("x") : scalar(0.0), dtype)) break;
      const Judged again = from_cut.judge(from_cut.expect());
      if (is_cut(again) || (all_pass(again) && misfit_of(again) < 0.6 * misfit_of(as_narrow)))
        return truncation(dtype, "its inputs");
    }

    narrow.tolerance = honest_share(dtype);
    Expected rounded = narrow.expect();
    for (auto& [name, size] :
         rounded.sizes) {  // rounding the results is not sensitive to the inputs
      if (!is_mean_variance_norm(*given.op))
        size = minimum(size, abs(rounded.values(name)) + mean(abs(rounded.values(name))));
    }
    if (has_narrow_output && all_pass(narrow.judge(rounded))) {
      return Cause{
          fmt::format("the results are {0} values, and right to that precision; if that is meant, "
                      "give inputs that {0} holds exactly, and add --dtype {0}",
                      dtype)};
    }
  }
  return std::nullopt;
}

std::optional<Cause> lost_precision(const Submission& given, const Expected& expected,
                                    const Judged& judged) {
  if (!is_mean_variance_norm(*given.op)) return long_reduction(given, expected);
  const NormModel model{*given.op, widened(given.inputs), given.settings()};
  const Tensor ratio = model.mean_over_spread();
  const double largest_ratio = max(where(ratio < INFINITY, ratio, 0)).item();
  const double stored = unit_roundoff[static_cast<int>(given.dtype())];
  const double summed = std::min(stored, 0x1p-24);
  const bool y_is_right = judged[0].name == "y" && judged[0].passes();

  const Tensor right_y = expected.values("y");
  const auto statistics =
      given.outputs.contains("y")
          ? model.statistics_behind(given.outputs("y").to(DType::f64).reshape(right_y.shape()),
                                    2 * given.share() + 4 * stored * ratio)
          : std::nullopt;
  const auto fits = [&](const Tensor& for_each_set) {
    Named extra;
    for (const auto& [name, value] : given.outputs) extra[name] = model.spread(name, for_each_set);
    return (!statistics || statistics->explains) && all_pass(given.judge(expected, extra));
  };

  const auto terms = static_cast<double>(model.longest_sum());
  const Tensor in_sixteen_bits = scalar(std::min(stored * std::sqrt(terms), 0.4));
  if (size_of(given.dtype()) == 2 && terms >= 64 &&
      std::all_of(judged.begin(), judged.end(),
                  [&](const JudgedOutput& output) {
                    return output.passes() || holds_only(given.outputs(output.name), given.dtype());
                  }) &&
      all_pass(given.judge(expected, {{"dgamma", in_sixteen_bits}, {"dbeta", in_sixteen_bits}})))
    return Cause{fmt::format(
        "precision is lost to summing dgamma or dbeta in {}: keep the sums in f32", given.dtype())};

  // A rounded mean, or subtracting after scaling, loses the ratio; E[x²] - E[x]² loses its square.
  const double growth = 8 + std::sqrt(static_cast<double>(model.set_size()));
  const Tensor linear_loss = (summed * growth + 4 * stored) * ratio;
  const Tensor square_loss = linear_loss + summed * growth * square(ratio);
  std::string advice;
  bool is_mean = false;
  if (largest_ratio >= large_mean) {
    const std::optional<bool> cancels =
        y_is_right ? false : variance_cancels(given, expected, statistics, summed * square(ratio));
    // A large loss would excuse anything, unless y or rstd shows that the statistics are off.
    const auto fits_loss = [&](const Tensor& loss) {
      return (cancels.has_value() || max(loss).item() < 0.1) && fits(loss);
    };
    if (cancels.value_or(false)) {
      is_mean = fits(square_loss);
      advice =
          ": the variance cancels, so subtract the mean before squaring, and never take E[x^2] - "
          "E[x]^2";
    } else if (fits_loss(linear_loss)) {
      is_mean = true;
      advice =
          ": the mean is rounded, so keep it in f64 or as a high and a low part, and subtract it "
          "before scaling";
    } else {
      is_mean = !cancels.has_value() && fits_loss(square_loss);
    }
  }
  const bool is_length =
      given.dtype() != DType::f64 && model.longest_sum() >= long_sum &&
      fits(full(ratio.shape(), 8 * std::max(summed * std::sqrt(terms), model.error_of_plain_sums()),
                DType::f64));

  const std::string to_mean =
      fmt::format("precision is lost to a large mean, up to {:.3g} standard deviations from zero{}",
                  largest_ratio, advice);
  const std::string to_length = long_sums(model.longest_sum()).text;
  if (is_mean && is_length) return Cause{to_mean + "; and " + to_length};
  if (is_mean || is_length) return Cause{is_mean ? to_mean : to_length};

  return std::nullopt;
}

}  // namespace tare
