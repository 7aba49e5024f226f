#include "symbols.hpp"

#include <algorithm>

#include "lib/fail.hpp"

namespace tare::onnx {
namespace {

class SymbolList {
 public:
  explicit SymbolList(const Tensors& inputs) : inputs_{inputs} {}

  void add_named(const FreeAxis& given) {
    if (given.name.empty()) fail("free axis {} of input {} has no name", given.axis, given.input);
    if (given.input < 0 || given.input >= std::ssize(inputs_)) {
      fail("free axis {} is of input {}, but there are {} inputs", quote(given.name), given.input,
           inputs_.size());
    }
    const auto input = static_cast<std::size_t>(given.input);
    const Shape& shape = inputs_[input].shape();
    const InputAxis place{input, resolve_axis("free axis " + quote(given.name), given.axis, shape)};
    if (is_listed(place)) fail("axis {} of input {} is named twice", place.axis, input);
    if (shape.elements() == 0) fail("free axis {} is of an empty example", quote(given.name));
    if (find(given.name) == nullptr) symbols_.push_back({given.name, {}, shape[place.axis], true});
    find(given.name)->axes.push_back(place);
  }

  // The examples of a function need not be the model's inputs, which the checks then show.
  void add_declared(const std::vector<TensorInfo>& declared) {
    for (std::size_t i = 0; i < declared.size() && declared.size() == inputs_.size(); ++i) {
      const Shape shape = declared[i].shape.value_or(Shape{});
      for (int axis = 0; axis < shape.rank() && shape.rank() == inputs_[i].rank(); ++axis) {
        if (shape[axis] != free_size || is_listed({i, axis}) || inputs_[i].size() == 0) continue;
        const std::string& name = declared[i].axis_names[static_cast<std::size_t>(axis)];
        if (name.empty() && axis == 0) continue;  // taken for the batch
        if (name.empty() || !add(name, {i, axis}))
          add(fmt::format("{}_{}", declared[i].name, axis), {i, axis});
      }
    }
  }

  // Those that begin as the first does have a batch axis, unless they name another.
  Symbols with_batch() && {
    const Tensor& first = inputs_[0];
    if (first.rank() == 0 || first.size() == 0) return symbols_;
    if (!is_listed({0, 0}) && !has_axis_of(0, "batch")) add("batch", {0, 0});
    for (Symbol& symbol : symbols_) {
      symbol.is_batch = symbol.name == "batch" || (!symbol.is_required && has(symbol, {0, 0}));
      if (!symbol.is_batch || !has(symbol, {0, 0})) continue;
      for (std::size_t i = 1; i < inputs_.size(); ++i) {
        if (inputs_[i].rank() > 0 && !is_listed({i, 0}) && !has_axis_of(i, symbol.name))
          add(symbol.name, {i, 0});
      }
    }
    return symbols_;
  }

 private:
  static bool has(const Symbol& symbol, const InputAxis& place) {
    return std::count(symbol.axes.begin(), symbol.axes.end(), place) > 0;
  }

  bool is_listed(const InputAxis& place) const {
    return std::any_of(symbols_.begin(), symbols_.end(),
                       [&](const Symbol& symbol) { return has(symbol, place); });
  }

  bool has_axis_of(std::size_t input, const std::string& name) {
    const Symbol* const symbol = find(name);
    return symbol != nullptr && std::any_of(symbol->axes.begin(), symbol->axes.end(),
                                            [&](const InputAxis& at) { return at.input == input; });
  }

  Symbol* find(const std::string& name) {
    const auto found = std::find_if(symbols_.begin(), symbols_.end(),
                                    [&](const Symbol& symbol) { return symbol.name == name; });
    return found == symbols_.end() ? nullptr : &*found;
  }

  // False if the name stands for another size.
  bool add(const std::string& name, const InputAxis& place) {
    const Index size = inputs_[place.input].shape()[place.axis];
    if (find(name) == nullptr) symbols_.push_back({name, {}, size});
    if (find(name)->example != size) return false;
    find(name)->axes.push_back(place);
    return true;
  }

  const Tensors& inputs_;
  Symbols symbols_;
};

}  // namespace

Symbols symbols_of(const Module& model, const Tensors& inputs, const std::vector<FreeAxis>& named) {
  SymbolList list{inputs};
  for (const FreeAxis& axis : named) list.add_named(axis);
  if (const auto* const loaded = dynamic_cast<const Model*>(&model))
    list.add_declared(loaded->inputs());
  Symbols all = std::move(list).with_batch();
  // The batch first, so that the others are tried on a small one.
  std::stable_partition(all.begin(), all.end(), [](const Symbol& s) { return s.is_batch; });
  return all;
}

}  // namespace tare::onnx
