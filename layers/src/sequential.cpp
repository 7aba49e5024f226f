#include <tare/arithmetic.hpp>
#include <tare/sequential.hpp>

#include "lib/fail.hpp"

namespace tare {

// By value, since `other` may be one of its own layers.
Sequential& Sequential::operator=(Sequential other) {
  Layer::operator=(other);
  members_ = std::move(other.members_);
  names_ = std::move(other.names_);
  return *this;
}

void Sequential::copy_layers() {
  for (Member& member : members_) member.layer = member.copy(*member.layer);
}

Sequential& Sequential::append(Member member) {
  if (!names_.insert(member.name).second)
    fail("Sequential: there is already a layer named '{}'", member.name);
  members_.push_back(std::move(member));
  return *this;
}

const Layer& Sequential::layer_at(std::size_t position) const {
  if (position >= size()) fail("Sequential: there is no layer {} among {}", position, size());
  return *members_[position].layer;
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const Member& member : members_) y = (*member.layer)(y);
  return y;
}

void Sequential::visit(Visitor& visitor) {
  for (Member& member : members_) visitor(member.name, *member.layer);
}

Tensor Residual::forward(const Tensor& x) const {
  const Tensor change = body(x);
  const Tensor base = shortcut(x);
  if (change.shape() != base.shape())
    fail("Residual: the body gives {}, but the shortcut {}", change.shape(), base.shape());
  return base + change;
}

void Residual::visit(Visitor& visitor) {
  visitor("body", body);
  visitor("shortcut", shortcut);
}

}  // namespace tare
