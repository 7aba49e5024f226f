#include <fmt/ranges.h>

#include <algorithm>
#include <tare/checkpoint.hpp>
#include <tare/formats.hpp>

#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "optim/state.hpp"

namespace tare {
namespace {

constexpr const char* format_key = "tare.checkpoint";
constexpr const char* format_version = "1";
constexpr const char* default_generator_name = "default_generator";

// Text goes in as bytes, since metadata has a limit and must be UTF-8.
Array bytes_of(const std::string& text) {
  return {std::span{reinterpret_cast<const std::uint8_t*>(text.data()), text.size()},
          {text.size()}};
}

class Saver {
 public:
  Saver(Safetensors& file, const std::string& name) : file_{file}, name_{name} {}

  void operator()(const Module* module) const { put(state_dict(*module)); }
  void operator()(const MovingAverage* average) const { put(OptimizerState::of(*average)); }
  void operator()(const StateDict* arrays) const { put(*arrays); }
  void operator()(const Optimizer* optimizer) const {
    put(OptimizerState::of(*optimizer));
    file_.metadata["tare.optimizer." + name_] = OptimizerState::kind(*optimizer);
  }
  void operator()(const Generator* generator) const {
    file_.arrays[name_] = tensor({generator->seed(), generator->position()}).value();
  }
  void operator()(const Index* number) const { file_.arrays[name_] = scalar(*number).value(); }
  void operator()(const double* number) const { file_.arrays[name_] = scalar(*number).value(); }
  void operator()(const std::string* text) const { file_.arrays[name_] = bytes_of(*text); }

 private:
  void put(const Arrays& arrays) const {
    for (const auto& [key, value] : arrays) file_.arrays[name_ + "." + key] = value;
  }

  Safetensors& file_;
  const std::string& name_;
};

// Takes each part's tensors out of the file, and plans its change; what is left over is extra.
class Loader {
 public:
  explicit Loader(Safetensors file) : file_{std::move(file)} {}

  std::vector<std::string> problems;
  std::vector<std::function<void()>> changes;

  void plan(const std::string& name, Module* module) {
    changes.push_back(plan_restoring(*module, take_all(name), name + ".", problems));
  }
  void plan(const std::string& name, MovingAverage* average) {
    changes.push_back(OptimizerState::plan(*average, taker(name)));
  }
  void plan(const std::string& name, StateDict* arrays) { set(*arrays, take_all(name)); }
  void plan(const std::string& name, Optimizer* optimizer) {
    const std::string& kind = file_.metadata["tare.optimizer." + name];
    if (!kind.empty() && kind != OptimizerState::kind(*optimizer))
      problems.push_back(
          fmt::format("'{}' is {}, not {}", name, kind, OptimizerState::kind(*optimizer)));
    try {
      const Has has = [&](const std::string& key) {
        return file_.arrays.contains(name + "." + key);
      };
      changes.push_back(OptimizerState::plan(*optimizer, taker(name), has));
    } catch (const Error& error) {
      problems.push_back(fmt::format("in '{}', {}", name, error.what()));
    }
  }
  void plan(const std::string& name, Generator* generator) {
    const auto state = take(name, zeros({2}, DType::i64).value()).to_vector<Index>();
    set(*generator,
        Generator{static_cast<std::uint64_t>(state[0]), static_cast<std::uint64_t>(state[1])});
  }
  void plan(const std::string& name, Index* number) {
    set(*number, take(name, scalar(0).value()).to_vector<Index>()[0]);
  }
  void plan(const std::string& name, double* number) {
    set(*number, take(name, scalar(0.0).value()).item());
  }
  void plan(const std::string& name, std::string* text) {
    const auto found = file_.arrays.find(name);
    const bool is_text = found != file_.arrays.end() && found->second.dtype() == DType::u8;
    const Array bytes = take(name, is_text ? Array{found->second} : bytes_of(""));
    set(*text, std::string{static_cast<const char*>(bytes.data()), bytes.bytes()});
  }

  void report_extras(const std::function<bool(const std::string& part)>& counts) {
    for (const auto& [name, value] : file_.arrays) {
      if (counts(name.substr(0, name.find('.'))))
        problems.push_back(fmt::format("'{}' is extra", name));
    }
  }

 private:
  template <class T>
  void set(T& target, const T& value) {
    changes.push_back([&target, value] { target = value; });
  }

  Array take(const std::string& name, const Array& like) {
    const auto node = file_.arrays.extract(name);
    if (!node) {
      problems.push_back(fmt::format("'{}' is missing", name));
    } else if (node.mapped().shape() != like.shape() ||
               is_floating(node.mapped().dtype()) != is_floating(like.dtype())) {
      problems.push_back(
          fmt::format("'{}' is {}, not {}", name, describe(node.mapped()), describe(like)));
    } else {
      return node.mapped();
    }
    return like;
  }

  Take taker(const std::string& part) {
    return [this, part](const std::string& name, const Array& like) {
      return take(part + "." + name, like);
    };
  }

  Arrays take_all(const std::string& part) {
    Arrays arrays;
    auto next = file_.arrays.lower_bound(part + ".");
    for (; next != file_.arrays.end() && next->first.starts_with(part + ".");
         next = file_.arrays.erase(next))
      arrays[next->first.substr(part.size() + 1)] = next->second;
    return arrays;
  }

  Safetensors file_;
};

}  // namespace

Checkpoint& Checkpoint::put(const std::string& name, Part part) {
  if (name.empty() || name.find('.') != std::string::npos)
    fail("Checkpoint: the name '{}' is empty or holds a dot", name);
  if (name == default_generator_name || !parts_.emplace(name, part).second)
    fail("Checkpoint: the name '{}' is taken", name);
  return *this;
}

Safetensors Checkpoint::contents() const {
  Safetensors file{.metadata = {{format_key, format_version}}};
  Saver{file, default_generator_name}(&default_generator());
  for (const auto& [name, part] : parts_) std::visit(Saver{file, name}, part);
  return file;
}

void Checkpoint::save(const std::filesystem::path& path) const {
  write_safetensors(contents(), path);
}

void Checkpoint::load(const std::filesystem::path& path, const CheckpointOptions& options) const {
  Safetensors file = read_safetensors(path);
  if (!file.metadata.contains(format_key))
    fail("{}: not a checkpoint; tare::load reads a file of weights alone", path.string());
  if (file.metadata[format_key] != format_version) {
    fail("{}: it has checkpoint format '{}', and this version of tare reads {}", path.string(),
         file.metadata[format_key], format_version);
  }
  restore(std::move(file), path.string(), options);
}

void Checkpoint::restore(Safetensors file, const std::string& source,
                         const CheckpointOptions& options) const {
  Loader loader{std::move(file)};
  for (const auto& entry : parts_)
    std::visit([&](auto* part) { loader.plan(entry.first, part); }, entry.second);
  if (!options.only_these) loader.plan(default_generator_name, &default_generator());
  loader.report_extras(
      [&](const std::string& part) { return !options.only_these || parts_.contains(part); });
  if (!loader.problems.empty())
    fail("{}: does not fit this run: {}", source, fmt::join(loader.problems, "; "));
  for (const auto& change : loader.changes) change();
}

}  // namespace tare
