#pragma once

#include "lib/random.hpp"

namespace tare {

/// The numbers for a dropout of `count` elements, which drops those whose number is below p. In a
/// gradient check, each evaluation gets the same ones.
RandomStream dropout_stream(Generator& generator, Index count);

}  // namespace tare
