#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <tare/bindings.hpp>
#include <tare/generator.hpp>
#include <tare/layout.hpp>
#include <tare/tensor.hpp>
#include <utility>
#include <vector>

namespace tare {

/// In a batch, the label that counts for nothing. `cross_entropy` ignores it by default.
inline constexpr Index ignored_label = -100;

/// Some examples: inputs [N, ...], and integer labels [N], label maps [N, ...] with a class for
/// each position, or float targets [N, ...]. A structured binding names the first two fields.
struct Batch {
  Tensor inputs;
  Tensor labels;
  Tensors extra_inputs{};  ///< Those after the first, for a model that takes several.

  /// `inputs`, and then `extra_inputs`.
  Tensors all_inputs() const;
};

/// How batches are drawn. `flip` and `crop` take images, volumes, and sequences [N, C, T] with a
/// label for each step. They also move labels and further inputs that are maps, with channels or
/// without, at the input's size or a multiple of it; they throw on maps of another size.
struct BatchOptions {
  bool shuffle = false;
  bool drop_last = false;          ///< Leave out a last batch that is short.
  Layout layout = Layout::nchw;    ///< Of the inputs.
  DType dtype = DType::f32;        ///< Of floating inputs.
  Generator* generator = nullptr;  ///< For the order, flips and crops; by default, the default one.
  bool flip = false;               ///< Mirror each example along its last axis, or not, at random.

  /// Pad each example by so much on every side, and cut out its own size at random. The padding is
  /// zeros; or, where the labels move too, the mirror image.
  Index crop = 0;
};

/// What a data set's numbers stand for. All of it is optional.
struct DataLegend {
  std::vector<std::string> class_names{};
  std::vector<double> target_offsets{};  ///< In its own units, a target is offset + scale * target.
  std::vector<double> target_scales{};
  std::function<std::string(Index row)> row_name{};  ///< Such as its file.
  std::function<std::string(Index row)> row_text{};  ///< Such as its cells.

  /// The label that counts for nothing, such as 255. In batches it becomes `ignored_label`.
  Index ignore_index = ignored_label;
};

class Dataset;

/// One pass over a data set, which must outlive it. Each batch is made when it is asked for.
class Batches {
 public:
  /// For a range-based for loop.
  struct Iterator {
    const Batches* batches;
    Index position;

    Batch operator*() const { return (*batches)[position]; }
    Iterator& operator++() { return ++position, *this; }
    bool operator==(const Iterator&) const = default;
  };

  /// The number of batches.
  Index size() const;

  /// Throws if there is no such batch.
  Batch operator[](Index position) const;

  /// What they were made from.
  const Dataset& data() const { return *data_; }
  Index batch_size() const { return batch_size_; }
  const BatchOptions& options() const { return options_; }

  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  friend class Dataset;
  friend class Ranks;
  Batches(const Dataset& data, Index batch_size, const BatchOptions& options);

  const Dataset* data_;
  Index batch_size_;
  BatchOptions options_;
  Index ignore_index_;
  std::vector<Index> order_;
  std::uint64_t augmenting_seed_ = 0;
  Index share_ = 0;  // which of so many shares of each batch
  Index shares_ = 1;
};

/// Numbered examples. Derive from it to supply your own.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// The number of examples, and of classes, which is 0 for float targets.
  virtual Index size() const = 0;
  virtual Index classes() const = 0;

  /// Those examples, with any channels second. Inputs in u8 are pixels, which `batches` and
  /// `inputs` scale to [0, 1]. Of the further inputs, only images get that and the batch's layout:
  /// those with 4 axes or more, or with the first input's axes of space, but not a map of the first
  /// that has no channels, or has them last.
  virtual Batch get(std::span<const Index> rows) const = 0;

  /// Names for its classes and rows, and the label to ignore.
  virtual DataLegend legend() const { return {}; }

  /// Throws unless `batch_size` is positive.
  Batches batches(Index batch_size, const BatchOptions& options = {}) const&;
  Batches batches(Index batch_size, const BatchOptions& options = {}) const&& = delete;

  /// All the examples as one batch: their first input, and their labels.
  Tensor inputs() const;
  Tensor labels() const;

 protected:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) = default;
};

/// A data set in memory. Images and label maps given as u8 stay u8 until they are batched.
class TensorDataset : public Dataset {
 public:
  /// Inputs [N, ...], and integer labels or float targets [N, ...]. With `classes` 0, the largest
  /// label is the last class. Throws if the sizes differ, or a label is out of range and not the
  /// legend's `ignore_index`.
  TensorDataset(const Tensor& inputs, const Tensor& labels, Index classes = 0,
                DataLegend legend = {});

  /// The same with several inputs: `TensorDataset{{tokens, lengths}, labels}`.
  TensorDataset(const Tensors& inputs, const Tensor& labels, Index classes = 0,
                DataLegend legend = {});

  Index size() const override { return labels_.shape()[0]; }
  Index classes() const override { return classes_; }
  Batch get(std::span<const Index> rows) const override;
  DataLegend legend() const override { return legend_; }

 private:
  std::vector<Array> inputs_;
  Array labels_;
  Index classes_;
  DataLegend legend_;
};

/// Some rows of another data set, which must outlive it.
class Subset : public Dataset {
 public:
  /// Throws if a row is out of range.
  Subset(const Dataset& whole, std::vector<Index> rows);
  Subset(const Dataset&& whole, std::vector<Index> rows) = delete;

  Index size() const override { return std::ssize(rows_); }
  Index classes() const override { return whole_->classes(); }
  Batch get(std::span<const Index> rows) const override;
  DataLegend legend() const override;

 private:
  const Dataset* whole_;
  std::vector<Index> rows_;
};

/// The rest, and then a random share that depends on the seed alone. Each has a row at least.
/// Throws unless the share is between 0 and 1, and there are two rows.
std::pair<Subset, Subset> hold_out(const Dataset& data, double share, std::uint64_t seed = 0);
std::pair<Subset, Subset> hold_out(const Dataset&& data, double share,
                                   std::uint64_t seed = 0) = delete;

/// The examples to learn from, and those to be judged on.
struct DataSplit {
  TensorDataset train;
  TensorDataset test;
};

/// "spirals" (generated points in the plane), "fashion-mnist", or a path. <tare/data_files.hpp> has
/// the form with options. Throws if a file is missing or bad.
DataSplit load_dataset(const std::string& source);

}  // namespace tare

template <>
struct std::tuple_size<tare::Batch>
    : tare::detail::BoundFields<&tare::Batch::inputs, &tare::Batch::labels> {};
template <std::size_t i>
struct std::tuple_element<i, tare::Batch> : tare::detail::BoundField<i, tare::Batch> {};
