// The flags that a checkpoint keeps, and what a resumed run may change.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "flags.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "train/ranks.hpp"
#include "train/run_files.hpp"

namespace tare::command {
namespace {

using Saved = std::map<std::string, std::vector<std::string>>;

// Those of one call, and those that a resumed run may set anew.
const std::set<std::string> unsaved{"--help",   "--json",  "--out",    "--overwrite",
                                    "--resume", "--steps", "--profile"};
const std::set<std::string> changeable{"--checkpoint-every", "--data",   "--dates",  "--decimal",
                                       "--encoding",         "--epochs", "--layout", "--patience",
                                       "--separator",        "--threads"};

bool same_values(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return std::equal(
      a.begin(), a.end(), b.begin(), b.end(), [](const std::string& x, const std::string& y) {
        return lowered(x) == lowered(y) || (parse_number(x) && parse_number(x) == parse_number(y));
      });
}

// Nothing if there is no checkpoint. Only rank 0 needs to see the folder.
std::optional<Saved> saved_in(const std::filesystem::path& checkpoint) {
  Ranks& ranks = Ranks::current();
  std::error_code error;
  const bool is_here = ranks.rank == 0 && std::filesystem::exists(checkpoint, error);
  std::string text;
  if (is_here) Checkpoint{}.add(saved_flags_name, text).load(checkpoint, {.only_these = true});
  ranks.broadcast("the broadcast of saved flags", text);
  if (!is_here && text.empty()) return std::nullopt;
  try {
    return nlohmann::json::parse(text).get<Saved>();
  } catch (const nlohmann::json::exception&) {
    fail("{}: its '{}' are damaged", checkpoint.string(), saved_flags_name);
  }
}

void take_saved(CLI::App& app, Saved saved, const std::filesystem::path& checkpoint) {
  for (CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    if (unsaved.contains(name)) continue;
    if (option->count() == 0 && saved.contains(name)) {
      option->add_result(saved[name]);
      option->run_callback();
    }
    const std::vector<std::string> before =
        saved.contains(name) ? saved[name] : std::vector{option->get_default_str()};
    const bool would_hold_out =
        name == "--patience" && !saved.contains(name) && !saved.contains("--validation-share");
    if (option->count() > 0 && (would_hold_out || !changeable.contains(name)) &&
        !same_values(option->results(), before)) {
      fail("{}: the run began {}, and cannot go on with {} {}", checkpoint.string(),
           before[0].empty() ? "without " + name
                             : fmt::format("with {} {}", name, fmt::join(before, " ")),
           name, fmt::join(option->results(), " "));
    }
  }
}

}  // namespace

void complete_train_flags(CLI::App& app, Train& flags) {
  const std::filesystem::path checkpoint = RunFiles{flags.fit.out}.checkpoint;
  if (const auto before = flags.fit.resume ? saved_in(checkpoint) : std::nullopt)
    take_saved(app, *before, checkpoint);
  for (const char* name : {"--data", "--model"}) {
    if (app.count(name) == 0)
      fail("{} is required{}", name,
           flags.fit.resume ? ", since there is no " + checkpoint.string() : "");
  }
  if (flags.is_onnx() && app.count("--norm") > 0)
    fail("--norm: {} brings its own layers", flags.model);
  if (flags.is_onnx() && app.count("--layout") == 0) flags.fit.layout = Layout::nchw;
  Saved saved;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0 && !unsaved.contains(option->get_name()))
      saved[option->get_name()] = option->results();
  }
  flags.saved =
      nlohmann::json(saved).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tare::command
