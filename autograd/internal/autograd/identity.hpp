#pragma once

#include <cstdint>
#include <memory>
#include <tare/parameter.hpp>
#include <vector>

#include "lib/buffers.hpp"

namespace tare {

/// How tapes tell tensors apart. 0 is a constant's id. The others are never reused, and rise with
/// time; a trainable parameter's tensors carry the id of its slot, with `parameter_bit` set, until
/// it is refilled.
using Id = std::uint64_t;

inline constexpr Id parameter_bit = Id{1} << 63;

struct Identity {
  static Id fresh();
  static Id of(const Tensor& x) {
    return (x.id_ & parameter_bit) != 0 && is_refilled(x) ? 0 : x.id_;
  }
  static Id of(const Parameter& parameter);

  /// Whether a running statistic is frozen. It is kept in the slot, so that copies agree.
  static bool& is_frozen(const Parameter& buffer);

  /// The ids of the parameters whose place it took in a model.
  static std::vector<Id>& replaced_by(const Parameter& parameter);

  static void renew(Tensor& x) { x.id_ = fresh(); }

  static Tensor with(Array value, Id id) {
    Tensor x{std::move(value)};
    x.id_ = id;
    return x;
  }

  /// What a tape has kept, as a backward rule reads it. The owners of the elements are not counted
  /// up, so the result must never be destroyed.
  static Tensor saved(Buffers::Buffer::Header* elements, const Shape& shape, DType dtype, Id id) {
    Tensor x{std::in_place, [&] {
               Buffers::Buffer buffer;
               buffer.header = elements;
               return Buffers::array(std::move(buffer), shape, dtype);
             }};
    x.id_ = id;
    x.is_saved_ = x.defined();
    return x;
  }

  /// Makes x a constant, whose array may then be changed.
  static Array& forget(Tensor& x) {
    x.id_ = 0;
    x.is_saved_ = false;
    return x.value_;
  }

  /// `x.value()`, unseen by any watch.
  static const Array& value_of(const Tensor& x) { return x.value_; }

  static const std::shared_ptr<const Lineage>& lineage(const Tensor& x) { return x.lineage_; }
  static void set_lineage(Tensor& x, std::shared_ptr<const Lineage> lineage) {
    x.lineage_ = std::move(lineage);
  }

 private:
  static bool is_refilled(const Tensor& x);
};

}  // namespace tare
