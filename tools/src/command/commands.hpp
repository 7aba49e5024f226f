// The subcommands. Each returns its exit status, and throws on bad input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tare/dtype.hpp>
#include <vector>

#include "tools/models.hpp"

namespace tare::command {

struct Train {
  std::string data;
  std::string model;
  std::string norm = "batch";
  Index epochs = 3;
  std::optional<Index> steps;
  Index batch_size = 64;
  double peak_rate = 3e-3;
  Layout layout = default_layout;
  DType dtype = DType::f32;
  std::uint64_t seed = 0;
  std::optional<std::string> out;
  bool overwrite = false;
};

struct Predict {
  std::string folder;
  std::string data;
};

struct Eval {
  std::string op;
  std::string input;
  std::string output;
  std::vector<std::string> settings;
};

struct Check {
  std::vector<std::string> ops;
  int order = 1;
};

int train(const Train& flags, bool json);
int predict(const Predict& flags, bool json);
int eval(const Eval& flags);
int check(const Check& flags, bool json);
int list(bool json);

}  // namespace tare::command
