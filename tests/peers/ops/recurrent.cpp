#include "subjects.hpp"

Subjects recurrent_subjects() { return {}; }
