// How the tare command ends.
#include <algorithm>
#include <csignal>
#include <iostream>

#include "commands.hpp"
#include "job.hpp"
#include "tools/expression.hpp"
#include "train/ranks.hpp"

namespace tare::command {
namespace {

constexpr int bad_input = 2;

// Names from files and flags may hold line breaks or terminal escapes.
int refuse(const std::string& cause) {
  std::string message = Ranks::current().fail_together(cause);
  std::replace_if(
      message.begin(), message.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  if (Ranks::current().rank == 0) std::cerr << "tare: " + message + '\n';
  return bad_input;
}

}  // namespace
}  // namespace tare::command

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a write past a size limit then fails as one to a full disk does
  std::shared_ptr<void> job;      // outlives the handlers, which tell the other ranks
  try {
    if (argc > 1 && argv[1] == std::string_view{"train"}) job = tare::command::join_job();
    const int status = tare::command::run_subcommand(argc, argv);
    return std::cout.flush() ? status : tare::command::refuse("standard output cannot be written");
  } catch (const tare::ExpressionError& error) {
    const int status = tare::command::refuse(error.what());
    std::cerr << error.pointer;
    return status;
  } catch (const std::bad_alloc&) {
    return tare::command::refuse("out of memory");
  } catch (const std::exception& error) {
    return tare::command::refuse(error.what());
  }
}
