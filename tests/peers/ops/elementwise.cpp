#include "subjects.hpp"

Subjects elementwise_subjects() {
  return {{"tanh", of_op([](In x, Given) { return tanh(x[0]); })}};
}
