#include <cmath>
#include <optional>
#include <tare/arithmetic.hpp>
#include <tare/indexing.hpp>
#include <tare/logic.hpp>
#include <tare/losses.hpp>
#include <tare/record.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/casting.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

Tensor widened(const Tensor& x) { return as_checked(x.to(work_dtype(x.dtype()))); }

// weight * loss, where a weight of 0 cancels even an infinite loss.
Tensor weighted(const Tensor& weight, const Tensor& loss) {
  if (raw::all_finite(loss.value())) return weight * loss;
  return weight * where((weight == 0) & (abs(loss) == INFINITY), 0, loss);
}

Tensor reduce(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::none  ? losses
         : reduction == Reduction::sum ? sum(losses)
                                       : mean(losses);
}

// Returns the axis of the classes.
int check_labels(std::string_view op, const Tensor& logits, const Tensor& labels, Layout layout,
                 std::optional<Index> ignored) {
  require_floating(op, logits.value(), "logits");
  const int axis = raw::channel_axis(layout, logits.rank());
  if (logits.rank() < 2 || !labels.defined() || is_floating(labels.dtype()) ||
      labels.shape() != raw::reduced_shape(op, logits.shape(), {axis}, false)) {
    fail(
        "{}: needs integer labels shaped as the logits without their classes, but got logits {} "
        "and labels {} (layout {})",
        op, describe(logits.value()), describe(labels.value()), layout);
  }
  const std::vector<Index> values = labels.to_vector<Index>();
  for (std::size_t row = 0; row < values.size(); ++row) {
    if ((values[row] < 0 || values[row] >= logits.shape()[axis]) && values[row] != ignored) {
      fail("{}: label {} in row {} is out of range for {} classes", op, values[row], row,
           logits.shape()[axis]);
    }
  }
  return axis;
}

// The target, in the dtype that the loss works in.
Tensor checked_target(std::string_view op, const Tensor& x, const Tensor& target) {
  require_floating(op, x.value());
  require_floating(op, target.value(), "the target");
  if (x.shape() != target.shape() ||
      (work_dtype(x.dtype()) != work_dtype(target.dtype()) && !should_widen(x, target))) {
    fail("{}: the input is {}, but the target {}", op, describe(x.value()),
         describe(target.value()));
  }
  return widened(target);
}

Tensor error_of(std::string_view op, const Tensor& x, const Tensor& target) {
  const Tensor wanted = checked_target(op, x, target);
  return widened(x) - wanted;
}

Tensor cross_entropy_definition(const Tensor& logits, const Tensor& labels, int axis,
                                const CrossEntropyOptions& options) {
  const Index classes = logits.shape()[axis];
  const double smoothing = options.label_smoothing;
  const Tensor counted = labels.to(DType::i64) != scalar(options.ignore_index);
  const Tensor chosen = where(counted, labels.to(DType::i64), 0);
  Tensor wide = widened(logits);
  if (!raw::all_finite(wide.value())) wide = where(unsqueeze(counted, axis), wide, 0);
  Tensor logs = log_softmax(wide, axis);
  Tensor shares = counted.to(logs.dtype());
  if (options.weight.defined()) {
    const Tensor weight = options.weight.to(logs.dtype());
    Shape along_classes{classes};
    for (int later = axis + 1; later < logits.rank(); ++later) along_classes.push_back(1);
    logs = weighted(weight.reshape(along_classes), logs);
    shares *= index_select(weight, 0, chosen);
  }
  Tensor losses = -squeeze(gather(logs, axis, unsqueeze(chosen, axis)), axis);
  if (smoothing > 0) {
    losses =
        weighted(full({}, 1 - smoothing, logs.dtype()), losses) - smoothing * mean(logs, {axis});
  }
  losses = where(counted, losses, 0);
  if (options.reduction != Reduction::mean) return reduce(losses, options.reduction);
  // A mean over nothing is NaN, but its gradient is 0: one rank's share may well count for nothing.
  const Tensor total = sum(shares);
  const Tensor counts = total != 0;
  return where(counts, sum(losses) / where(counts, total, 1), std::nan(""));
}

// dx = scale * (softmax - one_hot), and 0 in the rows that are ignored.
template <class W>
Array cross_entropy_gradient(const Array& logs, std::span<const Index> labels, Index ignored,
                             W scale) {
  Array dx = raw::unary(functions::Exp{}, logs);
  const Index classes = logs.shape()[-1];
  W* row = dx.writable<W>().data();
  for (const Index label : labels) {
    if (label != ignored) row[label] -= 1;
    for (Index c = 0; c < classes; ++c, ++row) *row = label == ignored ? 0 : *row * scale;
  }
  return dx;
}

// The usual case as one op: the classes last, and no weights or smoothing.
Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels,
                           const CrossEntropyOptions& options) {
  const Array logs = raw::softmax(logits.value(), true);
  const Index ignored = options.ignore_index;
  const bool is_f64 = logs.dtype() == DType::f64;
  double total = 0;
  double count = 0;
  Index row = 0;
  for (const Index label : labels.span<Index>()) {
    if (label != ignored) {
      total -= is_f64 ? logs.span<double>()[row + label] : logs.span<float>()[row + label];
      ++count;
    }
    row += logs.shape()[-1];
  }
  const Reduction reduction = options.reduction;
  const double divisor = reduction == Reduction::mean ? count : 1;

  const auto rule = [=](const Backward& b) {
    const std::span<const Index> chosen = b.input(1).span<Index>();
    const double scale = b.dy().item() / divisor;
    return Tensors{is_f64
                       ? cross_entropy_gradient(logs, chosen, ignored, scale)
                       : cross_entropy_gradient(logs, chosen, ignored, static_cast<float>(scale)),
                   {}};
  };
  const auto definition = [ignored, reduction](const Tensors& in) {
    return cross_entropy_definition(in[0], in[1], in[0].rank() - 1,
                                    {.ignore_index = ignored, .reduction = reduction});
  };
  return record(
      "cross_entropy", Array::full({}, total / divisor, logs.dtype()), {logits, labels}, rule,
      {.attributes = {{"ignore_index", ignored},
                      {"reduction", std::string{reduction == Reduction::mean ? "mean" : "sum"}}},
       .saves = Saves::inputs,
       .definition = definition});
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options) {
  const int axis =
      check_labels("cross_entropy", logits, labels, options.layout, options.ignore_index);
  const Index classes = logits.shape()[axis];
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1))
    fail("cross_entropy: label_smoothing {} is not from 0 to 1", smoothing);
  if (options.weight.defined() && options.weight.shape() != Shape{classes}) {
    fail("cross_entropy: the weight has shape {}, but there are {} classes", options.weight.shape(),
         classes);
  }

  const bool is_usual = axis == logits.rank() - 1 && logits.size() > 0 && smoothing == 0 &&
                        !options.weight.defined() && options.reduction != Reduction::none;
  return is_usual ? fused_cross_entropy(widened(logits), labels.to(DType::i64), options)
                  : cross_entropy_definition(logits, labels, axis, options);
}

double accuracy(const Tensor& logits, const Tensor& labels) {
  if (logits.rank() != 2)
    fail("accuracy: the logits are {}, not [N, classes]", describe(logits.value()));
  check_labels("accuracy", logits, labels, Layout::nchw, std::nullopt);
  const Tensor has_no_nan = max(logits.value(), 1) <= INFINITY;
  return sum((argmax(logits, 1) == labels.to(DType::i64)) & has_no_nan).item() /
         static_cast<double>(labels.size());
}

Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  return reduce(square(error_of("mse_loss", x, target)), options.reduction);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  return reduce(abs(error_of("l1_loss", x, target)), options.reduction);
}

Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options) {
  const double delta = options.delta;
  if (!(delta > 0)) fail("huber_loss: delta must be positive, not {}", delta);
  const Tensor error = error_of("huber_loss", x, target);
  const Tensor near = clamp(error, -delta, delta);
  return reduce(near * (error - near / 2), options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options) {
  const Tensor p = checked_target("binary_cross_entropy_with_logits", logits, target);
  const Tensor x = widened(logits);
  return reduce(weighted(p, softplus(-x)) + weighted(1 - p, softplus(x)), options.reduction);
}

}  // namespace tare
