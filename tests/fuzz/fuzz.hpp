// What the fuzz targets and the makers of their inputs agree on.
#pragma once

#include <filesystem>
#include <string>
#include <tare/tare.hpp>

namespace tare::fuzz {

/// Parts an input that stands for several files.
inline constexpr std::string_view divider = "\n==\n";

/// A file in a folder that is the process's own.
std::filesystem::path scratch(const std::string& name);

/// Writes it, without the sync that makes the library's writers slow.
std::string write(const std::filesystem::path& path, std::string_view bytes);

std::string gzipped(std::string_view bytes);

/// A small run with every kind of part that a checkpoint can hold.
struct Run {
  Run();
  void step();

  Sequential model{Linear{2, 2}, BatchNorm{2}};
  Adam adam{model.parameters()};
  SGD sgd{model.parameters(), {.momentum = 0.9}};
  MovingAverage average{model.parameters()};
  Generator generator{1};
  Index steps = 0;
  double loss = 0;
  std::string text = "text";
  StateDict best;
  Checkpoint checkpoint;
};

/// What a model from the safetensors target is asked to predict, in files of each kind.
inline constexpr std::string_view small_table =
    "size,day,kind,y\n1.5,2024-03-09,a,0\n2,2024-03-10,b,1\n,2024-04-01,a,0\n4,2025-01-01,b,1\n"
    "5,2025-01-02,a,0\n6,2025-01-13,b,1\n";

/// Fills a folder with the target's first inputs, most of them from tare's own writers.
void write_seeds(const std::string& target, const std::filesystem::path& folder);

/// The ONNX file with one change to its graph, which changes to its bytes seldom make. Throws if it
/// holds no graph.
std::string mutated_graph(std::string_view bytes, std::uint64_t seed);

}  // namespace tare::fuzz
