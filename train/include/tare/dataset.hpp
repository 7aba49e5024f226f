#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <tare/generator.hpp>
#include <tare/layout.hpp>
#include <tare/tensor.hpp>
#include <vector>

namespace tare {

/// Some examples: inputs [N, ...] and labels [N].
struct Batch {
  Tensor inputs;
  Tensor labels;
};

/// How batches are drawn.
struct BatchOptions {
  bool shuffle = false;
  bool drop_last = false;          ///< Leave out a last batch that is short.
  Layout layout = Layout::nchw;    ///< Of the inputs.
  DType dtype = DType::f32;        ///< Of floating inputs.
  Generator* generator = nullptr;  ///< For shuffling; by default, the default one.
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

  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  friend class Dataset;
  Batches(const Dataset& data, Index batch_size, const BatchOptions& options);

  const Dataset* data_;
  Index batch_size_;
  BatchOptions options_;
  std::vector<Index> order_;
};

/// Numbered examples. Derive from it to supply your own.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// The number of examples, and of classes.
  virtual Index size() const = 0;
  virtual Index classes() const = 0;

  /// Those examples, with any channels second. Inputs in u8 are pixels, which `batches` and
  /// `inputs` scale to [0, 1].
  virtual Batch get(std::span<const Index> rows) const = 0;

  /// Throws unless `batch_size` is positive.
  Batches batches(Index batch_size, const BatchOptions& options = {}) const&;
  Batches batches(Index batch_size, const BatchOptions& options = {}) const&& = delete;

  /// All the examples as one batch.
  Tensor inputs() const;
  Tensor labels() const;

 protected:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) = default;
};

/// A data set in memory. Images given as u8 stay u8 until they are batched.
class TensorDataset : public Dataset {
 public:
  /// Inputs [N, ...] and integer labels [N]. With `classes` 0, the largest label is the last class.
  /// Throws if the sizes differ or a label is out of range.
  TensorDataset(const Tensor& inputs, const Tensor& labels, Index classes = 0);

  Index size() const override { return inputs_.shape()[0]; }
  Index classes() const override { return classes_; }
  Batch get(std::span<const Index> rows) const override;

 private:
  Array inputs_;
  Array labels_;
  Index classes_;
};

/// The examples to learn from, and those to be judged on.
struct DataSplit {
  TensorDataset train;
  TensorDataset test;
};

/// "spirals" (generated points in the plane), "fashion-mnist", or the path of a folder of IDX files
/// named as MNIST's are. Throws if a file is missing or bad.
DataSplit load_dataset(const std::string& source);

}  // namespace tare
