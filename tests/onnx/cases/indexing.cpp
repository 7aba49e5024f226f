#include "../export_cases.hpp"

void add_indexing_cases(Cases& /*cases*/) {}
