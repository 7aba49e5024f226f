#include "../export_cases.hpp"

void add_elementwise_cases(Cases& /*cases*/) {}
