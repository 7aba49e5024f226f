// How `tare train` trains where no flag says.
#pragma once

#include "commands.hpp"

namespace tare::command {

/// Fills in the defaults that depend on the data, and adds the whole recipe to the saved flags, so
/// that a resumed run does not depend on any defaults.
void settle_recipe(Train& flags, const PreparedData& data);

/// Sets the loss from the words of --class-weight, if there are any. Throws if one is bad.
void weigh_classes(const std::vector<std::string>& words, const PreparedData& data,
                   FitOptions& options);

}  // namespace tare::command
