#include "onnx/operators.hpp"

namespace tare::onnx {

AttributeSpec AttributeSpec::from(Index opset) const {
  return {name, kind, choices, opset, last_opset, is_required};
}
AttributeSpec AttributeSpec::until(Index opset) const {
  return {name, kind, choices, first_opset, opset, is_required};
}
AttributeSpec AttributeSpec::required() const {
  return {name, kind, choices, first_opset, last_opset, true};
}

AttributeSpec takes::integer(std::string_view name, std::initializer_list<Index> choices) {
  return {name, Index{}, {choices.begin(), choices.end()}};
}
AttributeSpec takes::flag(std::string_view name) { return integer(name, {0, 1}); }
AttributeSpec takes::number(std::string_view name) { return {name, 0.0}; }
AttributeSpec takes::integers(std::string_view name) { return {name, Integers{}}; }
AttributeSpec takes::text(std::string_view name, std::initializer_list<const char*> choices) {
  return {name, std::string{}, {choices.begin(), choices.end()}};
}

const std::map<std::string_view, Operator>& operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> by_name;
    for (const auto family :
         {elementwise_operators, indexing_operators, linalg_operators, norm_operators,
          product_operators, recurrent_operators, reduction_operators, resizing_operators,
          shaping_operators, window_operators}) {
      for (const Operator& entry : family()) by_name.emplace(entry.name, entry);
    }
    return by_name;
  }();
  return table;
}

}  // namespace tare::onnx
