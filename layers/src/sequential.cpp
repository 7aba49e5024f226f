#include <tare/arithmetic.hpp>
#include <tare/sequential.hpp>

#include "layers/walk.hpp"
#include "lib/fail.hpp"

namespace tare {

// By value, since `other` may be one of its own layers.
Sequential& Sequential::operator=(Sequential other) {
  Layer::operator=(other);
  list_.swap(other.list_);
  return *this;
}

Layer& Sequential::unshare_layer(std::size_t position) {
  Member& member = list_->members[position];
  if (member.layer.use_count() > 1) member.layer = member.copy(*member.layer);
  return *member.layer;
}

void Sequential::unshare_list() {
  list_ = std::make_shared<List>(*list_);
  for (Member& member : list_->members) member.layer = member.copy(*member.layer);
}

Sequential& Sequential::append(Member member) {
  if (list_->names.contains(member.name))
    fail("Sequential: there is already a layer named '{}'", member.name);
  if (list_.use_count() > 1) {
    list_ = std::make_shared<List>(*list_);
    ModuleMode::of(*this) = std::make_shared<std::atomic<bool>>(is_training());
  }
  list_->names.insert(member.name);
  list_->members.push_back(std::move(member));
  return *this;
}

const Layer& Sequential::layer_at(std::size_t position) const {
  if (position >= size()) fail("Sequential: there is no layer {} among {}", position, size());
  return *list_->members[position].layer;
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const Member& member : list_->members) y = (*member.layer)(y);
  return y;
}

void Sequential::visit(Visitor& visitor) {
  for (Member& member : list_->members) visitor(member.name, *member.layer);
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
