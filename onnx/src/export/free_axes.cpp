// Which axes of the inputs are to be free, at what sizes the model is traced, and at what further
// ones the graph that comes of it is checked.
#include <fmt/ranges.h>

#include <algorithm>
#include <tare/arithmetic.hpp>
#include <tare/indexing.hpp>

#include "exporter.hpp"

namespace tare::onnx {
namespace {

struct InputAxis {
  std::size_t input;
  int axis;
  bool operator==(const InputAxis&) const = default;
};

// A size, and the axes that have it.
struct Symbol {
  std::string name;
  std::vector<InputAxis> axes;
  Index example;
  bool is_required = false;
  bool is_batch = false;
};

using Symbols = std::vector<Symbol>;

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
    if (!add(given.name, place, true)) {
      fail("free axis {} has size {} in one example and {} in another", quote(given.name),
           find(given.name)->example, shape[place.axis]);
    }
  }

  // The examples of a function need not be the model's inputs, which the checks then show.
  void add_declared(const std::vector<TensorInfo>& declared) {
    for (std::size_t i = 0; i < declared.size() && declared.size() == inputs_.size(); ++i) {
      const Shape shape = declared[i].shape.value_or(Shape{});
      for (int axis = 0; axis < shape.rank() && shape.rank() == inputs_[i].rank(); ++axis) {
        if (shape[axis] != free_size || is_listed({i, axis}) || inputs_[i].size() == 0) continue;
        const std::string& name = declared[i].axis_names[static_cast<std::size_t>(axis)];
        if (name.empty() && axis == 0) continue;  // taken for the batch
        if (name.empty() || !add(name, {i, axis}, false))
          add(fmt::format("{}_{}", declared[i].name, axis), {i, axis}, false);
      }
    }
  }

  // Those that begin as the first does have a batch axis, unless they name another.
  Symbols with_batch() && {
    const Tensor& first = inputs_[0];
    if (first.rank() == 0 || first.size() == 0) return symbols_;
    if (!is_listed({0, 0}) && !has_axis_of(0, "batch")) add("batch", {0, 0}, false);
    for (Symbol& symbol : symbols_) {
      symbol.is_batch = symbol.name == "batch" || (!symbol.is_required && has(symbol, {0, 0}));
      if (!symbol.is_batch || !has(symbol, {0, 0})) continue;
      for (std::size_t i = 1; i < inputs_.size(); ++i) {
        if (inputs_[i].rank() > 0 && !is_listed({i, 0}) && !has_axis_of(i, symbol.name))
          add(symbol.name, {i, 0}, false);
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
  bool add(const std::string& name, const InputAxis& place, bool is_required) {
    const Index size = inputs_[place.input].shape()[place.axis];
    if (find(name) == nullptr) symbols_.push_back({name, {}, size, is_required});
    if (find(name)->example != size) return false;
    find(name)->axes.push_back(place);
    return true;
  }

  const Tensors& inputs_;
  Symbols symbols_;
};

// Odd and even, near and far, and multiples for the models that halve their input several times.
Integers sizes_to_try(const Symbol& symbol) {
  if (symbol.is_batch) return {2, 3, 7};
  const Index n = symbol.example;
  return {n,      n + 1, 2 * n + 1, (n / 96 + 1) * 96,
          n + 2,  n + 3, 2 * n,     n / 2,
          n - 1,  n - 2, n + 8,     n + 16,
          n + 32, 3 * n, n - 8,     n - 3,
          n - 5};
}

class Search {
 public:
  Search(const Exporter& exporter, const Tensors& inputs, const Symbols& symbols)
      : exporter_{exporter}, inputs_{inputs}, symbols_{symbols} {
    for (const Symbol& symbol : symbols) example_.push_back(symbol.example);
  }

  Graph run() {
    choose_sizes();
    try {
      return graph_with(Folding::all);
    } catch (const Error&) {  // a table that was folded may follow the sizes
      return graph_with(Folding::formless);
    }
  }

 private:
  // Longer axes repeat the example. A list of integers may hold lengths, which must still fit.
  Tensors inputs_at(const Integers& sizes) const {
    Tensors inputs = inputs_;
    for (std::size_t s = 0; s < sizes.size(); ++s) {
      const Symbol& symbol = symbols_[s];
      Integers places;
      for (Index i = 0; i < sizes[s]; ++i) places.push_back(i % symbol.example);
      for (const auto& [input, axis] : symbol.axes)
        inputs[input] = index_select(inputs[input], axis, tensor(places));
      if (symbol.is_batch || sizes[s] >= symbol.example) continue;
      for (Tensor& x : inputs) {
        if (x.rank() == 1 && x.dtype() == DType::i64)
          x = clamp(x, -0x1p53, static_cast<double>(sizes[s]));
      }
    }
    return inputs;
  }

  static Integers with(Integers sizes, std::size_t symbol, Index size) {
    sizes[symbol] = size;
    return sizes;
  }

  std::string text_of(const Integers& sizes) const {
    Names parts;
    for (std::size_t s = 0; s < sizes.size(); ++s)
      parts.push_back(fmt::format("{} {}", quote(symbols_[s].name), sizes[s]));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  // One size changes at a time, and then all together. At size 1 ops are skipped, so none is 1.
  void choose_sizes() {
    constexpr std::size_t most_sizes = 7;
    Integers base = example_;
    std::vector<Integers> taken(symbols_.size());
    for (std::size_t s = 0; s < symbols_.size(); ++s) {
      for (const Index size : sizes_to_try(symbols_[s])) {
        if (size > 1 && taken[s].size() < most_sizes &&
            std::count(taken[s].begin(), taken[s].end(), size) == 0 &&
            exporter_.takes(inputs_at(with(base, s, size))))
          taken[s].push_back(size);
      }
      if (taken[s].size() < 3) {
        fail("the model takes hardly any size of {} but {}; axes that must be equal need one name",
             quote(symbols_[s].name), symbols_[s].example);
      }
      base[s] = taken[s][0];
    }
    std::set<Integers> all;
    for (std::size_t s = 0; s < symbols_.size(); ++s) {
      for (const Index size : taken[s]) all.insert(with(base, s, size));
      std::sort(taken[s].begin(), taken[s].end());
    }
    for (std::size_t round = 0; round < 3; ++round) {
      Integers sizes;
      for (const Integers& choices : taken) sizes.push_back(choices[(round + sizes.size()) % 3]);
      if (!all.contains(sizes) && exporter_.takes(inputs_at(sizes))) all.insert(sizes);
    }
    base_ = base;
    traced_at_ = {all.begin(), all.end()};
  }

  // The longest graph is generalized. One that skips some of its ops need only give its values.
  Graph graph_with(Folding folding) const {
    std::vector<TracedGraph> traces;
    for (const Integers& sizes : traced_at_)
      traces.push_back(exporter_.trace(inputs_at(sizes), folding));
    const auto longest = std::max_element(
        traces.begin(), traces.end(),
        [](const auto& a, const auto& b) { return a.graph.nodes.size() < b.graph.nodes.size(); });
    const Integers& longest_at = traced_at_[static_cast<std::size_t>(longest - traces.begin())];
    std::vector<const TracedGraph*> alike;
    std::vector<std::size_t> unlike;
    for (std::size_t i = 0; i < traces.size(); ++i) {
      if (first_unlike(longest->graph, traces[i].graph) == nullptr) {
        alike.push_back(&traces[i]);
      } else {
        unlike.push_back(i);
      }
    }
    Graph graph = generalize(alike);
    declare_sizes(graph, traces);
    for (const std::size_t i : unlike) {
      if (traces[i].graph.nodes.size() < longest->graph.nodes.size() &&
          holds_at(graph, traced_at_[i]))
        continue;
      fail(
          "the model runs other ops at {} than at {}, from {} on; a loop over a free axis cannot "
          "be written",
          text_of(traced_at_[i]), text_of(longest_at),
          label_of(*first_unlike(longest->graph, traces[i].graph)));
    }
    for (const Integers& sizes : sizes_to_check(traces.front())) {
      if (exporter_.takes(inputs_at(sizes)) && !holds_at(graph, sizes))
        fail("the graph gives other values than the model at {}", text_of(sizes));
    }
    return graph;
  }

  // The example's, 1, and for a small model one that is far past the others.
  std::set<Integers> sizes_to_check(const TracedGraph& trace) const {
    constexpr Index far_size = 1056;
    constexpr Index far_elements = Index{1} << 22;
    Index elements = 1;
    for (const auto& [name, shape] : trace.shapes) elements += shape.elements();
    std::set<Integers> all{example_};
    for (std::size_t s = 0; s < symbols_.size(); ++s) {
      all.insert(with(base_, s, 1));
      const Index far = std::min(far_size, base_[s] * (far_elements / elements) / 32 * 32);
      if (far > base_[s]) all.insert(with(base_, s, far));
    }
    return all;
  }

  bool holds_at(const Graph& graph, const Integers& sizes) const try {
    return exporter_.holds_at(graph, inputs_at(sizes));
  } catch (const Error&) {
    return false;
  }

  // A size that changed is free, and has the name of a symbol that it followed.
  void declare_sizes(Graph& graph, const std::vector<TracedGraph>& traces) const {
    for (const auto side : {&Graph::inputs, &Graph::outputs}) {
      for (std::size_t i = 0; i < (graph.*side).size(); ++i) {
        TensorInfo& info = (graph.*side)[i];
        Shape shape = info.shape.value_or(Shape{});
        info.axis_names.resize(static_cast<std::size_t>(shape.rank()));
        for (int axis = 0; axis < shape.rank(); ++axis) {
          const auto size_in = [&](const TracedGraph& trace) {
            const Shape traced = (trace.graph.*side).at(i).shape.value_or(Shape{});
            return axis < traced.rank() ? traced[axis] : free_size;
          };
          for (const TracedGraph& trace : traces) {
            if (size_in(trace) != shape[axis]) shape[axis] = free_size;
          }
          for (std::size_t s = 0; s < symbols_.size(); ++s) {
            if (std::equal(
                    traces.begin(), traces.end(), traced_at_.begin(),
                    [&](const auto& t, const auto& sizes) { return size_in(t) == sizes[s]; }))
              info.axis_names[static_cast<std::size_t>(axis)] = symbols_[s].name;
          }
        }
        info.shape = shape;
      }
    }
  }

  const Exporter& exporter_;
  const Tensors& inputs_;
  const Symbols& symbols_;
  Integers example_;
  Integers base_;
  std::vector<Integers> traced_at_;
};

}  // namespace

std::optional<Graph> with_free_axes(const Exporter& exporter, const Tensors& inputs) {
  SymbolList list{inputs};
  for (const FreeAxis& axis : exporter.options.free_axes) list.add_named(axis);
  if (const auto* const loaded = dynamic_cast<const Model*>(&exporter.model))
    list.add_declared(loaded->inputs());
  Symbols all = std::move(list).with_batch();
  // The batch first, so that the others are tried on a small one.
  std::stable_partition(all.begin(), all.end(), [](const Symbol& s) { return s.is_batch; });
  if (all.empty()) return std::nullopt;

  const auto attempt = [&](const Symbols& symbols) -> std::optional<Graph> {
    try {
      return Search{exporter, inputs, symbols}.run();
    } catch (const Error& error) {
      if (!std::all_of(symbols.begin(), symbols.end(), std::mem_fn(&Symbol::is_required)))
        return std::nullopt;
      fail("the axes cannot be free: {}", error.what());
    }
  };
  std::optional<Graph> graph = attempt(all);
  if (graph || all.size() == 1) return graph;
  Symbols kept;
  std::copy_if(all.begin(), all.end(), std::back_inserter(kept), std::mem_fn(&Symbol::is_required));
  if (!kept.empty()) graph = attempt(kept);
  for (const Symbol& symbol : all) {
    if (symbol.is_required || kept.size() + 1 == all.size()) continue;
    kept.push_back(symbol);
    if (std::optional<Graph> freer = attempt(kept)) {
      graph = std::move(freer);
    } else {
      kept.pop_back();
    }
  }
  return graph;
}

}  // namespace tare::onnx
