#include "heavy_tails.hpp"

#include <algorithm>
#include <cmath>
#include <tare/tare.hpp>

namespace tare {
namespace {

constexpr Index least_terms = 16;
constexpr double heaviest = 16384;  // with room left in f16

enum class Terms { values, squares, exponentials, greatest, least };

struct Reduced {
  Terms terms;
  Axes axes;                    ///< Of x. None stands for all.
  std::optional<Shape> view{};  ///< The shape that x has for those axes, if not its own.
};

Axes axes_from(int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::optional<Reduced> reduced_by(const Op& op, const Settings& s, const Shape& x) {
  const std::string_view name = op.name;
  const int rank = x.rank();
  const bool is_nchw = s.has("layout") && s.layout() == Layout::nchw && rank > 1;
  const Axes positions = rank <= 2 ? Axes{0}
                         : is_nchw ? axes_from(2, rank)
                                   : axes_from(1, rank - 1);

  if (name == "sum" || name == "mean") return {{Terms::values, s.sizes("axes")}};
  if (name == "max") return {{Terms::greatest, s.sizes("axes")}};
  if (name == "min") return {{Terms::least, s.sizes("axes")}};
  if (name == "logsumexp") return {{Terms::exponentials, s.sizes("axes")}};
  if (name == "variance" || name == "mean_variance_normalize")
    return {{Terms::squares, s.sizes("axes")}};
  if (name.ends_with("softmax")) return {{Terms::exponentials, {s.axis()}}};
  if (name == "cross_entropy") return {{Terms::exponentials, {is_nchw ? 1 : -1}}};
  if (s.has("reduction") && !s.is("reduction", "none"))
    return {{name == "mse_loss" ? Terms::squares : Terms::values, {}}};
  if (name == "global_avg_pool") return {{Terms::values, positions}};
  if (name == "global_max_pool") return {{Terms::greatest, positions}};
  if (name == "linear") return {{Terms::squares, {-1}}};
  if (name == "matmul") return {{Terms::squares, {s.flag("transpose_a") && rank > 1 ? -2 : -1}}};
  if (name == "lp_normalize")
    return {{s.number("p") < 2 ? Terms::values : Terms::squares, {s.axis()}}};
  if (name == "weight_norm" && rank > 1) return {{Terms::squares, axes_from(1, rank)}};
  if (name == "batch_norm" && rank > 1) {
    Axes axes = positions;
    if (rank > 2) axes.push_back(0);
    return {{Terms::squares, axes}};
  }
  if (name == "group_norm") {
    const Index groups = s.integer("groups");
    const Index channels = x[is_nchw ? 1 : -1];
    if (rank < 2 || groups < 1 || channels % groups != 0) return std::nullopt;
    const Index places = x.elements(1) / channels;
    return {
        {Terms::squares,
         {1, 3},
         Shape{x[0], is_nchw ? 1 : places, groups, channels / groups * (is_nchw ? places : 1)}}};
  }
  if (name.ends_with("_norm") && s.has("eps"))
    return {{Terms::squares,
             s.has("axis") ? axes_from(resolve_axis(name, s.axis(), x), rank) : positions}};
  return std::nullopt;
}

struct Tails {
  Terms terms;
  double count;  ///< Of the terms in a set.
  Tensor mask;   ///< The last term of the last set, and of every other set before it.
};

std::optional<Tails> tails_of(const Op& op, const Settings& settings, const Shape& shape) {
  const std::optional<Reduced> reduced = reduced_by(op, settings, shape);
  if (!reduced) return std::nullopt;
  const Shape x = reduced->view.value_or(shape);
  Shape sets = x;
  Shape within = x;
  for (const Index axis : reduced->axes.rank() > 0 ? reduced->axes : axes_from(0, x.rank()))
    sets[resolve_axis(op.name, static_cast<int>(axis), x)] = 1;
  for (int axis = 0; axis < x.rank(); ++axis) within[axis] /= sets[axis];
  if (within.elements() < least_terms) return std::nullopt;

  std::vector<double> chosen(sets.elements());
  for (Index set = sets.elements() - 1; set >= 0; set -= 2) chosen[set] = 1;
  const auto count = static_cast<double>(within.elements());
  const Tensor is_last = arange(within.elements()).reshape(within) == count - 1;
  return {{reduced->terms, count, ((tensor(chosen, sets) == 1) & is_last).reshape(shape)}};
}

double heavy_term(const Tails& tails) {
  if (tails.terms == Terms::values) return std::min(tails.count / 4, heaviest);
  if (tails.terms == Terms::squares) return std::sqrt(tails.count / 4);
  if (tails.terms == Terms::exponentials) return std::log(tails.count);
  return (tails.terms == Terms::least ? -1 : 1) * (2 + std::sqrt(2 * std::log(tails.count)));
}

// The loss is also summed over the positions, so the last one is made far from its label.
Tensor with_last_position_wrong(const Tensor& x, const Tensor& labels, const Settings& settings) {
  if (labels.size() < least_terms || settings.is("reduction", "none")) return x;
  const int axis = settings.layout() == Layout::nchw ? 1 : x.shape().rank() - 1;
  const Index last = labels.to_vector<Index>().back();
  const Index place = x.size() - 1 - (x.shape()[axis] - 1 - last) * x.shape().elements(axis + 1);
  return where(arange(x.size()).reshape(x.shape()) == static_cast<double>(place),
               -std::min(static_cast<double>(labels.size()), heaviest), x);
}

}  // namespace

void weigh_tails(Named& inputs, const Op& op, const Settings& settings, double spread) {
  Tensor& x = inputs["x"];
  if (const std::optional<Tails> tails = tails_of(op, settings, x.shape())) {
    // A sum that cancels is so sensitive that a wrong factor would pass for rounding.
    if (tails->terms == Terms::values) x += std::min(0.5, heaviest / tails->count);
    x = where(tails->mask, spread * heavy_term(*tails) + x / 8, x);
    if (inputs.contains("target")) inputs["target"] = where(tails->mask, 0, inputs("target"));
  }
  if (inputs.contains("labels")) x = with_last_position_wrong(x, inputs("labels"), settings);
}

Tensor with_weighed_tails(const Tensor& dy, const Shape& x, const Op& op,
                          const Settings& settings) {
  if (dy.shape() != x) return dy;
  Tensor weighed = dy;
  if (std::optional<Tails> tails = tails_of(op, settings, x)) {
    // softmax sums y * dy, in which y is heavy already.
    if (op.name == "log_softmax") tails->terms = Terms::values;
    weighed = where(tails->mask, op.name == "softmax" ? 3 : heavy_term(*tails), dy);
  }
  if (!op.name.ends_with("_norm") || !settings.has("axis")) return weighed;

  // dgamma and dbeta are summed over the rows.
  const Index width = x.elements(resolve_axis(op.name, settings.axis(), x));
  const double rows = static_cast<double>(x.elements()) / static_cast<double>(width);
  return where(arange(x.elements()).reshape(x) >= static_cast<double>(x.elements() - width),
               weighed + std::min(rows / 16, heaviest / 16), weighed);
}

}  // namespace tare
