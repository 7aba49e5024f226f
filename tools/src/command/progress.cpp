#include "progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

namespace tare::command {
namespace {

constexpr const char* erase_line = "\r\033[K";

Index terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(Index total_steps, Index epochs, std::string unit)
    : total_steps_{total_steps},
      epochs_{epochs},
      unit_{std::move(unit)},
      on_terminal_{isatty(STDERR_FILENO) != 0} {}

void Progress::step(Index epoch, Index examples, double loss) {
  using namespace std::chrono_literals;
  ++steps_;
  examples_ += examples;
  if (!std::isnan(loss))
    recent_loss_ += (loss - recent_loss_) / static_cast<double>(std::min<Index>(steps_, 32));
  const Clock::time_point now = Clock::now();
  if (now - last_shown_ < (on_terminal_ ? 100ms : 5000ms) && !(on_terminal_ && steps_ == 1)) return;
  last_shown_ = now;

  const double elapsed = std::chrono::duration<double>{now - start_}.count();
  const double done = static_cast<double>(steps_) / static_cast<double>(total_steps_);
  const auto left = std::lround(elapsed / done - elapsed);
  const std::string head = fmt::format("epoch {}/{}", epoch, epochs_);
  const std::string tail =
      fmt::format("{:3.0f}%  loss {:.4f}  {:.0f} {}/s  {}:{:02} left", 100 * done, recent_loss_,
                  static_cast<double>(examples_) / elapsed, unit_, left / 60, left % 60);
  if (!on_terminal_) {
    std::cerr << head + ' ' + tail + '\n';
    return;
  }
  // A line that wrapped could not be redrawn.
  const Index width = terminal_width() - 1;
  const Index cells = std::clamp<Index>(width - std::ssize(head) - std::ssize(tail) - 4, 0, 24);
  const std::string filled(static_cast<std::size_t>(done * static_cast<double>(cells)), '#');
  const std::string bar = cells > 0 ? fmt::format(" [{:.<{}}] ", filled, cells) : " ";
  std::cerr << erase_line + (head + bar + tail).substr(0, static_cast<std::size_t>(width));
  bar_is_shown_ = true;
}

void Progress::clear() {
  if (bar_is_shown_) std::cerr << erase_line;
  bar_is_shown_ = false;
}

}  // namespace tare::command
