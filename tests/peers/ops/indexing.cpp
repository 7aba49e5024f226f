#include "subjects.hpp"

Subjects indexing_subjects() { return {}; }
