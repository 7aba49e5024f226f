#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tare/tensor.hpp>
#include <vector>

namespace tare {

/// A shared handle to a slot that holds a weight or a running statistic. Copies name the same
/// slot. Every live tape watches it while it is trainable.
class Parameter {
 public:
  /// No slot, as for a bias that is left out. It converts to `Tensor{}`; all else but `defined`
  /// throws.
  Parameter() = default;

  /// A new trainable slot. Throws unless `value` is floating.
  explicit Parameter(const Tensor& value);

  /// A new slot for state that is saved with a model but never trained.
  static Parameter buffer(const Tensor& value);

  bool defined() const { return slot_ != nullptr; }
  bool is_buffer() const;
  bool trainable() const;

  /// Freezes or thaws it. Throws on an attempt to train a buffer.
  void set_trainable(bool trainable);

  /// The present value, for use in ops. A later refill does not change it, and makes it a constant.
  Tensor tensor() const;
  operator Tensor() const { return tensor(); }

  /// The present value, as a constant; and shorthands for reading it. A refill ends the life of
  /// the reference and of any span from it; a copy of the Array keeps its values.
  const Array& value() const;
  const Shape& shape() const { return value().shape(); }
  DType dtype() const { return value().dtype(); }
  double item() const { return value().item(); }
  template <Number T>
  std::vector<T> to_vector() const {
    return value().to_vector<T>();
  }

  /// Refills the slot, converting to its dtype. No tape records it. Throws if the shape differs.
  void assign(const Tensor& value);

  /// Refills it through `Array::writable`, in place when nothing else holds the buffer.
  void update(const std::function<void(Array&)>& change);

  /// Changes the dtype of the slot.
  void convert(DType dtype);

  /// How often it has been refilled: a key for caching what is computed from it.
  std::uint64_t version() const;

  /// A new slot with the same value.
  Parameter clone() const;

  /// Whether both name one slot.
  bool operator==(const Parameter&) const = default;

 private:
  friend struct Identity;
  struct Slot;
  Slot& slot() const;

  std::shared_ptr<Slot> slot_;
};

/// A parameter, and its path in a model, such as "features.0.weight".
struct NamedParameter {
  std::string name;
  Parameter parameter;
};

/// What `Module::parameters` gives, and tapes and optimizers take.
using Parameters = std::vector<NamedParameter>;

/// The parameters of both, as in `encoder.parameters() + decoder.parameters()`. One that both have
/// is listed once. They keep their paths, which may then repeat.
Parameters operator+(Parameters a, const Parameters& b);
Parameters& operator+=(Parameters& a, const Parameters& b);

}  // namespace tare
