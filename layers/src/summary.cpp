#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <regex>
#include <tare/layers.hpp>
#include <tare/summary.hpp>
#include <tare/tape.hpp>

#include "layers/walk.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

// A layer made from a function goes by that function's name.
std::string type_of(const Module& module) {
  const std::unique_ptr<char, void (*)(void*)> name{
      abi::__cxa_demangle(typeid(module).name(), nullptr, nullptr, nullptr), std::free};
  static const std::regex scopes{R"((\w+|\(anonymous namespace\))::)"};
  static const std::regex from_function{R"(^\w+<.*&\(?(\w+).*)"};
  return std::regex_replace(std::regex_replace(name ? name.get() : "?", scopes, ""), from_function,
                            "$1");
}

Index count(const Parameters& parameters, bool only_trainable = false) {
  Index total = 0;
  for (const auto& [name, parameter] : parameters)
    total += only_trainable && !parameter.trainable() ? 0 : parameter.value().size();
  return total;
}

std::map<const Module*, Shape> output_shapes(const Layer& model, const Tensor& example) {
  std::map<const Module*, Shape> shapes;
  const LayerObserver observer{
      [&](const Layer& layer, const Tensor& y) { shapes[&layer] = y.shape(); }};
  const NoRecord pause;
  const EvalMode mode{for_reading(model)};
  model(example);
  return shapes;
}

}  // namespace

void summary(const Layer& model, const Tensor& example, std::ostream& out) {
  const std::map<const Module*, Shape> shapes = output_shapes(model, example);
  std::vector<std::array<std::string, 4>> rows{{"layer", "type", "output", "weights"}};
  for_each_module(for_reading(model), [&](const std::string& path, const Module& module) {
    const auto shape = shapes.find(&module);
    const std::string name = path.empty() ? "(model)" : path;
    // One that was not called through operator() has no shape; what a wrapper wraps has its path.
    if (shape == shapes.end() && (module.parameters().empty() || name == rows.back()[0])) return;
    rows.push_back({name, type_of(module), shape == shapes.end() ? "" : to_string(shape->second),
                    std::to_string(count(module.parameters()))});
  });
  std::array<std::size_t, 4> widths{};
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < 4; ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    out << fmt::format("{:<{}}  {:<{}}  {:<{}}  {:>{}}\n", row[0], widths[0], row[1], widths[1],
                       row[2], widths[2], row[3], widths[3]);
  }
  out << fmt::format("{} weights, {} trainable; {} values in buffers\n", count(model.parameters()),
                     count(model.parameters(), true), count(model.buffers()));
}

void summary(const Layer& model, const Shape& shape) {
  const Parameters parameters = model.parameters();
  DType dtype = parameters.empty() ? DType::f32 : parameters[0].parameter.dtype();
  for_each_module(for_reading(model), [&](const std::string&, const Module& module) {
    const auto* const table = dynamic_cast<const Embedding*>(&module);
    if (table != nullptr && !parameters.empty() && table->weight == parameters[0].parameter)
      dtype = DType::i64;
  });
  summary(model, zeros(shape, dtype), std::cout);
}

}  // namespace tare
