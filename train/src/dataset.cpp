#include <algorithm>
#include <numeric>
#include <tare/arithmetic.hpp>
#include <tare/dataset.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

std::vector<Index> in_order(Index count) {
  std::vector<Index> rows(static_cast<std::size_t>(count));
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Tensor prepare(const Tensor& stored, const BatchOptions& options) {
  const Tensor x = change_layout(stored, Layout::nchw, options.layout);
  if (x.dtype() == DType::u8) return (x.to(work_dtype(options.dtype)) / 255).to(options.dtype);
  return is_floating(x.dtype()) ? x.to(options.dtype) : x;
}

}  // namespace

Batches::Batches(const Dataset& data, Index batch_size, const BatchOptions& options)
    : data_{&data}, batch_size_{batch_size}, options_{options} {
  if (batch_size < 1) fail("batches: the batch size must be positive, not {}", batch_size);
  if (!is_floating(options.dtype))
    fail("batches: the dtype must be floating, not {}", options.dtype);
  Generator& generator = options.generator != nullptr ? *options.generator : default_generator();
  order_ = options.shuffle ? generator.permutation(data.size()) : in_order(data.size());
}

Index Batches::size() const {
  const Index count = std::ssize(order_);
  return count / batch_size_ + (count % batch_size_ != 0 && !options_.drop_last ? 1 : 0);
}

Batch Batches::operator[](Index position) const {
  if (position < 0 || position >= size())
    fail("batches: there is no batch {} among {}", position, size());
  const auto rest = std::span{order_}.subspan(static_cast<std::size_t>(position * batch_size_));
  const Batch batch =
      data_->get(rest.first(std::min(rest.size(), static_cast<std::size_t>(batch_size_))));
  return {prepare(batch.inputs, options_), batch.labels};
}

Batches Dataset::batches(Index batch_size, const BatchOptions& options) const& {
  return {*this, batch_size, options};
}
Tensor Dataset::inputs() const { return prepare(get(in_order(size())).inputs, {}); }
Tensor Dataset::labels() const { return get(in_order(size())).labels; }

TensorDataset::TensorDataset(const Tensor& inputs, const Tensor& labels, Index classes)
    : inputs_{inputs.value()}, classes_{classes} {
  if (inputs.rank() == 0 || labels.shape() != Shape{inputs.shape()[0]} ||
      is_floating(labels.dtype())) {
    fail("TensorDataset: needs inputs [N, ...] and integer labels [N], but got {} and {}",
         describe(inputs.value()), describe(labels.value()));
  }
  labels_ = labels.value().to(DType::i64);
  const auto values = labels_.span<Index>();
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (values[row] < 0 || values[row] >= (classes != 0 ? classes : max_elements)) {
      fail("TensorDataset: label {} in row {} is out of range{}", values[row], row,
           classes != 0 ? fmt::format(" for {} classes", classes) : "");
    }
    classes_ = std::max(classes_, values[row] + 1);
  }
}

Batch TensorDataset::get(std::span<const Index> rows) const {
  return {raw::take_rows(inputs_, rows), raw::take_rows(labels_, rows)};
}

}  // namespace tare
