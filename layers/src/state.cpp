// A module's weights and buffers in a file.
#include <fmt/ranges.h>

#include <cstring>
#include <set>

#include "autograd/identity.hpp"
#include "layers/walk.hpp"
#include "lib/fail.hpp"

namespace tare {

StateDict state_dict(const Module& module) {
  StateDict state;
  for_each_slot(for_reading(module), [&](const std::string& path, Parameter& parameter) {
    if (!state.emplace(path, parameter.value()).second)
      fail("visit: two parameters have the path '{}'", path);
  });
  return state;
}

std::function<void()> plan_restoring(Module& module, const StateDict& state,
                                     const std::string& prefix,
                                     std::vector<std::string>& problems) {
  const auto report = [&](const std::string& path, const std::string& what) {
    problems.push_back(fmt::format("'{}{}' is {}", prefix, path, what));
  };
  std::vector<std::pair<Parameter, Array>> refills;
  std::set<std::string> used;
  std::set<Id> found;
  std::map<Id, std::pair<std::string, Array>> firsts;  // of a tied slot's paths
  Parameters absent;
  for_each_slot(module, [&](const std::string& path, Parameter& parameter) {
    const auto entry = state.find(path);
    if (entry == state.end()) return absent.push_back({path, parameter});
    used.insert(path);
    found.insert(Identity::of(parameter));
    const Array& value = entry->second;
    if (!value.defined() || value.shape() != parameter.shape() ||
        is_floating(value.dtype()) != is_floating(parameter.dtype())) {
      return report(path, fmt::format("{}, not {}", describe(value), describe(parameter.value())));
    }
    const Array converted = value.to(parameter.dtype());
    const auto [first, is_new] = firsts.try_emplace(Identity::of(parameter), path, converted);
    const auto& [first_path, first_value] = first->second;
    if (is_new) {
      refills.emplace_back(parameter, converted);
    } else if (std::memcmp(converted.data(), first_value.data(), converted.bytes()) != 0) {
      report(path, fmt::format("tied to '{}{}', but holds other values", prefix, first_path));
    }
  });
  // A tied weight needs to be there under only one of its paths.
  for (const auto& [path, parameter] : absent) {
    if (found.contains(Identity::of(parameter))) continue;
    // Many published weights lack this count, and no result depends on it.
    if (!parameter.is_buffer() || !path.ends_with("num_batches_tracked")) report(path, "missing");
  }
  for (const auto& [path, value] : state) {
    if (!used.contains(path)) report(path, "extra");
  }
  return [refills]() mutable {
    for (auto& [parameter, value] : refills) parameter.assign(value);
  };
}

void restore_state(Module& module, const StateDict& state, const std::string& source) {
  std::vector<std::string> problems;
  const std::function<void()> restore = plan_restoring(module, state, "", problems);
  if (!problems.empty()) fail("{}: does not fit the model: {}", source, fmt::join(problems, "; "));
  restore();
}

void save(const Module& module, const std::filesystem::path& path) {
  write_safetensors({state_dict(module)}, path);
}

void load(Module& module, const std::filesystem::path& path) {
  const Safetensors file = read_safetensors(path);
  if (file.metadata.contains("tare.checkpoint"))
    fail("{}: a checkpoint of a whole run, which tare::Checkpoint reads", path.string());
  restore_state(module, file.arrays, path.string());
}

std::vector<std::byte> save_to_bytes(const Module& module) {
  return encode_safetensors({state_dict(module)});
}

void load_from_bytes(Module& module, std::span<const std::byte> bytes) {
  restore_state(module, decode_safetensors(bytes).arrays, "load_from_bytes");
}

void load_state_dict(Module& module, const StateDict& state) {
  restore_state(module, state, "load_state_dict");
}

}  // namespace tare
