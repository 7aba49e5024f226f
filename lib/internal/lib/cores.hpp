// The cores that this process may use.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace tare {

/// The tightest CPU quota among the process's cgroups, in cores and rounded up. /proc and /sys are
/// read under `root`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// The numbers of the cores that its threads may run on, even if OpenMP has bound this one.
std::vector<int> allowed_cores();

}  // namespace tare
