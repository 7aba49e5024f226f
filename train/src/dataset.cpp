#include <algorithm>
#include <cmath>
#include <numeric>
#include <tare/arithmetic.hpp>
#include <tare/dataset.hpp>
#include <tare/shaping.hpp>

#include "augment.hpp"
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
  if (options.crop < 0) fail("batches: the crop must be 0 or more, not {}", options.crop);
  if (options.flip || options.crop > 0)
    augmenting_seed_ =
        static_cast<std::uint64_t>(generator.uniform({}, 0, 0x1p52, DType::f64).item());
}

Index Batches::size() const {
  const Index count = std::ssize(order_);
  return count / batch_size_ + (count % batch_size_ != 0 && !options_.drop_last ? 1 : 0);
}

Batch Batches::operator[](Index position) const {
  if (position < 0 || position >= size())
    fail("batches: there is no batch {} among {}", position, size());
  const Index whole = std::min(std::ssize(order_) - position * batch_size_, batch_size_);
  const Index rows = whole / shares_ + (share_ < whole % shares_ ? 1 : 0);
  const Index first =
      rows == 0 ? 0 : share_ * (whole / shares_) + std::min(share_, whole % shares_);
  const Index wanted = std::max<Index>(rows, 1);  // an empty share takes its shapes from one row
  Batch batch = data_->get(std::span{order_}.subspan(position * batch_size_ + first, wanted));
  if (batch.inputs.rank() == 0 || batch.inputs.shape()[0] != wanted)
    fail("batches: asked for {} rows, the data set gave inputs {}", wanted,
         describe(batch.inputs.value()));
  if (options_.flip || options_.crop > 0)
    batch = augment(batch, options_, Generator{augmenting_seed_ + position}, first);
  batch.inputs = prepare(batch.inputs, options_);
  for (Tensor* part : {&batch.inputs, &batch.labels}) {
    if (rows == 0 && part->rank() > 0) *part = raw::take_rows(part->value(), {});
  }
  return batch;
}

Batches Dataset::batches(Index batch_size, const BatchOptions& options) const& {
  return {*this, batch_size, options};
}
Tensor Dataset::inputs() const { return prepare(get(in_order(size())).inputs, {}); }
Tensor Dataset::labels() const { return get(in_order(size())).labels; }

TensorDataset::TensorDataset(const Tensor& inputs, const Tensor& labels, Index classes,
                             DataLegend legend)
    : inputs_{inputs.value()},
      labels_{labels.value()},
      classes_{classes},
      legend_{std::move(legend)} {
  const bool has_targets = is_floating(labels.dtype());
  if (inputs.rank() == 0 || labels.rank() == 0 || labels.shape()[0] != inputs.shape()[0] ||
      (has_targets ? classes != 0 : labels.rank() > 1)) {
    fail(
        "TensorDataset: needs inputs [N, ...], and integer labels [N] or float targets [N, ...] "
        "with no classes, but got {} and {}",
        describe(inputs.value()), describe(labels.value()));
  }
  if (has_targets) return;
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

Subset::Subset(const Dataset& whole, std::vector<Index> rows)
    : whole_{&whole}, rows_{std::move(rows)} {
  for (const Index row : rows_) {
    if (row < 0 || row >= whole.size())
      fail("Subset: there is no row {} among {}", row, whole.size());
  }
}

Batch Subset::get(std::span<const Index> rows) const {
  std::vector<Index> chosen;
  for (const Index row : rows) {
    if (row < 0 || row >= size()) fail("Subset: there is no row {} among {}", row, size());
    chosen.push_back(rows_[row]);
  }
  return whole_->get(chosen);
}

DataLegend Subset::legend() const {
  DataLegend legend = whole_->legend();
  if (!legend.row_name) legend.row_name = [](Index row) { return fmt::format("example {}", row); };
  for (auto* text : {&legend.row_name, &legend.row_text}) {
    if (*text)
      *text = [of_whole = *text, rows = rows_](Index row) { return of_whole(rows.at(row)); };
  }
  return legend;
}

std::pair<Subset, Subset> hold_out(const Dataset& data, double share, std::uint64_t seed) {
  if (!(share > 0 && share < 1) || data.size() < 2)
    fail("hold_out: a share of {} of {} rows cannot be held out", share, data.size());
  std::vector<Index> rows = Generator{seed}.permutation(data.size());
  const auto cut =
      rows.begin() +
      std::clamp<Index>(std::llround(share * static_cast<double>(data.size())), 1, data.size() - 1);
  std::sort(rows.begin(), cut);
  std::sort(cut, rows.end());
  return {Subset{data, {cut, rows.end()}}, Subset{data, {rows.begin(), cut}}};
}

}  // namespace tare
