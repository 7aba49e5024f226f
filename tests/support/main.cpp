#define CATCH_CONFIG_RUNNER
#if TARE_CATCH2_VERSION >= 3
#include <catch2/catch_session.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

#include "lib/isa.hpp"

int main(int argc, char** argv) {
  // CTest takes 77 for a skip: TARE_ISA asks for what this CPU lacks.
  if (!tare::chosen_isa()) return 77;
  return Catch::Session().run(argc, argv);
}
