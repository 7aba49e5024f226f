#include <tare/record.hpp>

#include "lib/fail.hpp"

namespace tare {

std::string Attribute::text() const {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

}  // namespace tare
