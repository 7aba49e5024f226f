#include <cstdlib>
#include <tare/runtime.hpp>

#include "lib/fail.hpp"
#include "lib/isa.hpp"

namespace tare {

Isa required_isa() {
  if (const auto isa = chosen_isa()) return *isa;
  std::string available;
  for (int isa = 0; isa < static_cast<int>(std::size(isa_names)); ++isa) {
    if (is_available(static_cast<Isa>(isa))) available += fmt::format(" {}", isa_names[isa]);
  }
  const char* forced = std::getenv("TARE_ISA");
  fail("TARE_ISA: '{}' is not an instruction set of this CPU, which has:{}",
       forced != nullptr ? forced : "", available);
}

std::string_view instruction_set() { return isa_names[static_cast<int>(required_isa())]; }

}  // namespace tare
