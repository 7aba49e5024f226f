#include "autograd/profile.hpp"

#include <utility>

#include "recording.hpp"

namespace tare {
namespace {

thread_local Profile* innermost_profile = nullptr;

}  // namespace

Profile::Profile() : outer_{std::exchange(innermost_profile, this)} {}
Profile::~Profile() { innermost_profile = outer_; }

void Profile::after_record(const Op& op, const Attributes& /*attributes*/,
                           Operation* /*recorded*/) {
  if (this == innermost_profile && LiveTapes::here().any_recording()) charge(op.name);
}

void Profile::after_entry(const Entry& entry) {
  if (this == innermost_profile) charge(entry.operation->name, &Seconds::backward);
}

void Profile::charge(std::string_view name, double Seconds::*pass) {
  Profile* const profile = innermost_profile;
  if (profile == nullptr) return;
  const auto before = std::exchange(profile->last_, std::chrono::steady_clock::now());
  profile->by_name[std::string{name}].*pass +=
      std::chrono::duration<double>{profile->last_ - before}.count();
}

void Profile::skip() {
  if (Profile* const profile = innermost_profile) profile->last_ = std::chrono::steady_clock::now();
}

}  // namespace tare
