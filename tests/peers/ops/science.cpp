#include "subjects.hpp"

Subjects science_subjects() { return {}; }
