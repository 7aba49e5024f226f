#include "../export_cases.hpp"

void add_volume_cases(Cases& /*cases*/) {}
