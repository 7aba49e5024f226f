#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <tare/parameter.hpp>
#include <unordered_map>
#include <vector>

namespace tare {

/// One gradient for each parameter. They are plain values: keep them, add them or scale them.
/// Sums of 16-bit gradients are kept in f32 inside.
class Gradients {
 public:
  /// A parameter under its name, and its gradient.
  struct Entry {
    std::string name;
    Parameter parameter;
    Tensor gradient;
  };

  /// Adds to that parameter's gradient, or starts it. Throws unless shape and dtype are its own.
  void add(const NamedParameter& named, const Tensor& gradient);

  /// Gives a parameter that the loss does not depend on a gradient of zeros, unless it has one.
  void add_unused(const NamedParameter& named);

  bool contains(const Parameter& parameter) const;

  /// False if it has no gradient, or only the zeros of `allow_unused` in every summand.
  bool is_used(const Parameter& parameter) const;

  /// Throws if there is none for that parameter or name, or if two parameters have the name.
  const Tensor& operator[](const Parameter& parameter) const;
  const Tensor& operator[](std::string_view name) const;

  /// The entries, in the order in which they were added.
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::size_t size() const { return entries_.size(); }

  /// A parameter that only one side has keeps that side's gradient.
  Gradients& operator+=(const Gradients& other);
  Gradients& operator*=(double factor);

  friend Gradients operator+(Gradients a, const Gradients& b) { return a += b; }
  friend Gradients operator*(Gradients a, double factor) { return a *= factor; }
  friend Gradients operator*(double factor, Gradients a) { return a *= factor; }
  friend Gradients operator/(Gradients a, double divisor) { return a *= 1 / divisor; }

 private:
  struct Position {
    std::size_t entry;
    bool is_used;
    Tensor unrounded{};  ///< Of a 16-bit gradient that has been added to or scaled.
  };

  void add(const NamedParameter& named, const Tensor& gradient, bool is_used,
           const Tensor& unrounded);
  Tensor exact(const Position& position) const;
  void set(Position& position, const Tensor& exact);

  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, Position> by_parameter_;
  std::unordered_multimap<std::size_t, std::size_t> by_name_hash_;
};

}  // namespace tare
