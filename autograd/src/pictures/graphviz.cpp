#include "graphviz.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "lib/fail.hpp"

extern char** environ;

namespace tare {

std::string run_dot(const std::string& graph) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const File streams[] = {
      {std::tmpfile(), std::fclose}, {std::tmpfile(), std::fclose}, {std::tmpfile(), std::fclose}};
  if (!streams[0] || !streams[1] || !streams[2] ||
      std::fputs(graph.c_str(), streams[0].get()) < 0 ||
      std::fseek(streams[0].get(), 0, SEEK_SET) != 0)
    fail("to_svg: a temporary file cannot be written: {}", std::generic_category().message(errno));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i)
    posix_spawn_file_actions_adddup2(&actions, fileno(streams[i].get()), i);
  std::string words[] = {"dot", "-Tsvg"};
  char* const arguments[] = {words[0].data(), words[1].data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail("to_svg: Graphviz's dot cannot be run ({}); install the package graphviz",
         std::generic_category().message(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }

  std::FILE* const answer = streams[status == 0 ? 1 : 2].get();
  std::rewind(answer);
  std::string text;
  for (int c = 0; (c = std::fgetc(answer)) != EOF;) text += static_cast<char>(c);
  if (status != 0 || text.find("<svg") == std::string::npos)
    fail("to_svg: Graphviz's dot failed: {}", text.substr(0, text.find('\n')));
  return text;
}

}  // namespace tare
