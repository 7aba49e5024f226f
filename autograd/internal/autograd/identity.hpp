#pragma once

#include <cstdint>
#include <tare/parameter.hpp>

namespace tare {

/// How tapes tell tensors apart. 0 is a constant's id. The others are never reused, and rise with
/// time; a trainable parameter's tensors all carry the id of its slot, with `parameter_bit` set.
using Id = std::uint64_t;

inline constexpr Id parameter_bit = Id{1} << 63;

struct Identity {
  static Id fresh();
  static Id of(const Tensor& x) { return x.id_; }
  static Id of(const Parameter& parameter);

  /// Whether a running statistic is frozen. It is kept in the slot, so that copies agree.
  static bool& is_frozen(const Parameter& buffer);

  static void renew(Tensor& x) { x.id_ = fresh(); }

  static Tensor with(Array value, Id id) {
    Tensor x{std::move(value)};
    x.id_ = id;
    return x;
  }
};

}  // namespace tare
