#include "../export_cases.hpp"

void add_recurrent_cases(Cases& /*cases*/) {}
