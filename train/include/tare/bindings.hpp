// Structured bindings that name a struct's first fields, however many follow them, as in
// `const auto& [inputs, labels] = batch`.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

namespace tare {

namespace detail {
// The bases of a struct's std::tuple_size and std::tuple_element.
template <auto... fields>
struct BoundFields : std::integral_constant<std::size_t, sizeof...(fields)> {
  static constexpr std::tuple bound_fields{fields...};
};
template <std::size_t i, class T>
using BoundField = std::remove_reference<decltype(std::declval<T&>().*
                                                  std::get<i>(std::tuple_size<T>::bound_fields))>;
}  // namespace detail

/// What such a binding calls.
template <std::size_t i, class T, auto& fields = std::tuple_size<std::decay_t<T>>::bound_fields>
auto& get(T&& value) {
  return value.*std::get<i>(fields);
}

}  // namespace tare
