#include "../export_cases.hpp"

void add_transformer_cases(Cases& /*cases*/) {}
