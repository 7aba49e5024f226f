#include "padded_batch.hpp"

#include "layers/names.hpp"
#include "lib/storage.hpp"

namespace tare::onnx {

PaddedBatch::PaddedBatch(Translation& t)
    : t_{t},
      channels_{t.channels()},
      positions_{t.input(NormInput::x).shape[t.channels_second().rank() == 0 ? 2 : 1]},
      work_{work_dtype(t.result().dtype)} {
  const std::string lengths = t.node("Unsqueeze", {t.in(NormInput::lengths), t.integers({1, 2})});
  kept_ = t.node("Less", {t.constant(arange(positions_)), lengths});
}

std::string PaddedBatch::number(double value) const { return t_.constant(full({}, value, work_)); }

// A product with the mask would keep NaN.
std::string PaddedBatch::cleared(const std::string& x) const {
  return t_.node("Where", {kept_, x, t_.number(0)});
}

std::string PaddedBatch::standardized(const std::string& x, Index groups,
                                      bool pools_samples) const {
  const Index width = channels_ / groups;
  const std::string sets = t_.node("Reshape", {t_.cast(x, t_.result().dtype, work_),
                                               t_.integers({0, groups, width, positions_})});
  const std::string axes = t_.integers(pools_samples ? Integers{0, 2, 3} : Integers{2, 3});
  const auto total = [&](const std::string& values) {
    return t_.node("ReduceSum", {values, axes}, {{"keepdims", Index{1}}});
  };
  const std::string weights =
      t_.cast(t_.node("Unsqueeze", {kept_, t_.integers({1})}), DType::boolean, work_);
  const std::string count = t_.node("Mul", {total(weights), number(static_cast<double>(width))});
  const std::string divisor = t_.node("Max", {count, number(1)});
  const auto average = [&](const std::string& values) {
    return t_.node("Div", {total(values), divisor});
  };
  const auto centred = [&](const std::string& values) {
    return t_.node("Mul", {t_.node("Sub", {values, average(values)}), weights});
  };
  // The second pass takes out what the first mean rounded away.
  const std::string deviations = centred(centred(sets));
  // An empty set gets 1 more, so that it has a gradient when eps is 0.
  const std::string eps =
      t_.node("Add", {t_.node("Sub", {divisor, count}), number(t_.get<double>("eps"))});
  const std::string variance = average(t_.node("Mul", {deviations, deviations}));
  const std::string z =
      t_.node("Div", {deviations, t_.node("Sqrt", {t_.node("Add", {variance, eps})})});
  return t_.cast(t_.node("Reshape", {z, t_.integers({0, channels_, positions_})}), work_,
                 t_.result().dtype);
}

// Not BatchNormalization, which would count the padding if the file were trained.
std::string PaddedBatch::standardized_as_tracked(const std::string& x) const {
  const auto column = [&](std::size_t input) {
    return t_.node("Unsqueeze",
                   {t_.cast(t_.in(input), t_.input(input).dtype, work_), t_.integers({1})});
  };
  const std::string deviations =
      t_.node("Sub", {t_.cast(x, t_.result().dtype, work_), column(NormInput::running_mean)});
  const std::string variance =
      t_.node("Add", {column(NormInput::running_var), number(t_.get<double>("eps"))});
  return t_.cast(t_.node("Div", {deviations, t_.node("Sqrt", {variance})}), work_,
                 t_.result().dtype);
}

}  // namespace tare::onnx
