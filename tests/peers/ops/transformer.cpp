#include "subjects.hpp"

Subjects transformer_subjects() { return {}; }
