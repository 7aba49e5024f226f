#include <tare/arithmetic.hpp>
#include <tare/sequential.hpp>
#include <typeinfo>

#include "layers/calling.hpp"
#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "norms/fusion.hpp"

namespace tare {

LambdaLayer::LambdaLayer(std::function<Tensor(const Tensor&)> function)
    : function_{std::move(function)} {
  if (!function_) fail("LambdaLayer: the function is empty");
}

// A pass through a Sequential and those nested in it, in which a norm takes over the layers after
// it.
class Sequential::FusingPass {
 public:
  // The members from `next` on, and then the rest of the Sequentials around them.
  struct Rest {
    const List& list;
    std::size_t next;
    const Rest* outer;
  };

  Tensor run(const List& list, Tensor y, const Rest* outer) {
    for (Rest rest{list, 0, outer}; rest.next < list.members.size();) {
      const Layer& layer = *list.members[rest.next++].layer;
      if (const List* const inner = list_of(layer)) {
        y = run_as(layer, [&] { return run(*inner, y, &rest); });
      } else if (taken_over_ > 0) {
        --taken_over_;
      } else if (NormFusion::is_norm(layer)) {
        const NormFusion fused{layer, followers_in(rest), y};
        y = run_as(layer, [&] { return fused(y); });
        taken_over_ = fused.followers();
      } else {
        y = layer(y);
      }
    }
    return y;
  }

 private:
  static const List* list_of(const Layer& layer) {
    return typeid(layer) == typeid(Sequential) ? static_cast<const Sequential&>(layer).list_.get()
                                               : nullptr;
  }

  static void look_ahead(const List& list, std::size_t next, NormFusion::Followers& followers,
                         std::size_t& found) {
    for (; next < list.members.size() && found < followers.size(); ++next) {
      const Layer& layer = *list.members[next].layer;
      if (const List* const inner = list_of(layer)) {
        look_ahead(*inner, 0, followers, found);
      } else {
        followers[found++] = &layer;
      }
    }
  }

  static NormFusion::Followers followers_in(const Rest& after) {
    NormFusion::Followers followers{};
    std::size_t found = 0;
    for (const Rest* rest = &after; rest != nullptr; rest = rest->outer)
      look_ahead(rest->list, rest->next, followers, found);
    return followers;
  }

  int taken_over_ = 0;
};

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
  if (NormFusion::is_allowed()) return FusingPass{}.run(*list_, x, nullptr);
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
