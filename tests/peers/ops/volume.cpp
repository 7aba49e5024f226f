#include "subjects.hpp"

Subjects volume_subjects() { return {}; }
