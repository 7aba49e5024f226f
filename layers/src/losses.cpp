#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/losses.hpp>
#include <tare/record.hpp>
#include <tare/reductions.hpp>

#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

std::vector<Index> checked_labels(std::string_view op, const Tensor& logits, const Tensor& labels) {
  require_floating(op, logits.value(), "logits");
  if (logits.rank() != 2 || !labels.defined() || labels.shape() != Shape{logits.shape()[0]} ||
      is_floating(labels.dtype())) {
    fail("{}: needs logits [N, classes] and integer labels [N], but got {} and {}", op,
         describe(logits.value()), describe(labels.value()));
  }
  std::vector<Index> values = labels.to_vector<Index>();
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (values[row] < 0 || values[row] >= logits.shape()[1]) {
      fail("{}: label {} in row {} is out of range for {} classes", op, values[row], row,
           logits.shape()[1]);
    }
  }
  return values;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  const std::vector<Index> classes = checked_labels("cross_entropy", logits, labels);
  const DType work = work_dtype(logits.dtype());
  const auto rows = static_cast<double>(classes.size());
  const auto place = [width = logits.shape()[1]](const std::vector<Index>& of, std::size_t row) {
    return row * static_cast<std::size_t>(width) + static_cast<std::size_t>(of[row]);
  };

  const Array logs = log_softmax(logits.value().to(work)).value();
  double total = 0;
  with_floating(work, [&]<class T>(T) {
    for (std::size_t row = 0; row < classes.size(); ++row)
      total -= logs.span<T>()[place(classes, row)];
  });

  // dlogits = (softmax(logits) - one_hot(labels)) * dy / N
  const auto rule = [=](const Backward& b) {
    Array one_hot = Array::full(b.input_shape(0), 0, DType::u8);
    for (std::size_t row = 0; row < classes.size(); ++row)
      one_hot.writable<std::uint8_t>()[place(classes, row)] = 1;
    const Tensor error = exp(log_softmax(b.input(0).to(work))) - one_hot.to(work);
    return Tensors{(error * (b.dy().to(work) / rows)).to(b.input_dtype(0))};
  };
  return record("cross_entropy", Array::full({}, total / rows, logits.dtype()), {logits}, rule,
                {.saves = Saves::inputs});
}

double accuracy(const Tensor& logits, const Tensor& labels) {
  const std::vector<Index> classes = checked_labels("accuracy", logits, labels);
  const std::vector<Index> chosen = argmax(logits, 1).to_vector<Index>();
  const std::vector<double> largest =
      raw::reduce("accuracy", raw::Reduction::max, logits.value(), {1}).to_vector<double>();
  double right = 0;
  for (std::size_t row = 0; row < classes.size(); ++row)
    right += chosen[row] == classes[row] && !std::isnan(largest[row]) ? 1 : 0;
  return right / static_cast<double>(classes.size());
}

}  // namespace tare
