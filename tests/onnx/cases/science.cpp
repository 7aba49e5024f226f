#include "../export_cases.hpp"

void add_science_cases(Cases& /*cases*/) {}
