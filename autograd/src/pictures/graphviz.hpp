#pragma once

#include <string>

namespace tare {

/// The SVG that Graphviz's dot makes of a graph. Throws if it is not installed, or fails.
std::string run_dot(const std::string& graph);

}  // namespace tare
