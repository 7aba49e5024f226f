// The models that `tare train` offers, and the file that holds one.
#pragma once

#include <filesystem>
#include <string>
#include <tare/layout.hpp>
#include <tare/sequential.hpp>
#include <vector>

namespace tare {

inline const std::vector<std::string> model_names{"cnn", "mlp"};
inline const std::vector<std::string> norm_names{"batch", "instance", "group", "layer",
                                                 "rms",   "lrn",      "none"};

/// The one in which the cnn is faster.
inline constexpr Layout default_layout = Layout::nhwc;

struct ModelSpec {
  std::string model;
  std::string norm;
  Shape example;  ///< Of one input, channels first.
  Index classes = 0;
};

/// Its layers are numbered as in the same torch.nn.Sequential. Throws if it cannot take the
/// example.
Sequential build_model(const ModelSpec& spec, Layout layout);

std::filesystem::path model_file(const std::filesystem::path& folder);

/// The weights, with the spec as their metadata.
void save_model(const Module& model, const ModelSpec& spec, const std::filesystem::path& path);

struct LoadedModel {
  Sequential model;
  DType dtype;
};

/// In eval mode and the default layout. Throws unless it was trained on such examples.
LoadedModel load_model(const std::filesystem::path& path, const Shape& example);

}  // namespace tare
