#include "gaps.hpp"

#include <algorithm>
#include <limits>
#include <tuple>
#include <unordered_set>

#include "lib/fail.hpp"
#include "lib/lifetime.hpp"
#include "recording.hpp"

namespace tare {
namespace {

using SharedLineage = std::shared_ptr<const Lineage>;

constexpr Id never = std::numeric_limits<Id>::max();
constexpr int deepest_lineage = 128;  // a deeper one is flattened, so that none grows with a loop

// Of the live tapes of all threads.
std::atomic<std::ptrdiff_t> tape_count = 0;
std::atomic<Id> oldest_tape = never;

void change_beginnings(const std::function<void(std::vector<Id>&)>& change) {
  const std::lock_guard lock{fork_safe_mutex<Gap>()};
  static auto* const beginnings = new std::vector<Id>;  // in rising order
  change(*beginnings);
  tape_count.store(std::ssize(*beginnings), std::memory_order_relaxed);
  oldest_tape.store(beginnings->empty() ? never : beginnings->front(), std::memory_order_relaxed);
}

// What happened before every live tape began is a constant to all of them.
bool is_current(Id time) { return time > oldest_tape.load(std::memory_order_relaxed); }

bool has_gaps(const Tensor& x) {
  return Identity::lineage(x) && is_current(Identity::lineage(x)->latest);
}

bool are_tapes_elsewhere(const LiveTapes& live) {
  std::ptrdiff_t others = tape_count.load(std::memory_order_relaxed);
  for (const auto& tape : live.all) others -= tape->ended ? 0 : 1;
  return others > 0;
}

std::vector<Gap> current_gaps(const Lineage& root) {
  std::vector<Gap> gaps;
  std::unordered_set<const Lineage*> seen;
  for (std::vector<const Lineage*> open{&root}; !open.empty();) {
    const Lineage* const lineage = open.back();
    open.pop_back();
    if (!is_current(lineage->latest) || !seen.insert(lineage).second) continue;
    std::copy_if(lineage->gaps.begin(), lineage->gaps.end(), std::back_inserter(gaps),
                 [](const Gap& gap) { return is_current(gap.time); });
    for (const SharedLineage& parent : lineage->parents) open.push_back(parent.get());
  }
  std::sort(gaps.begin(), gaps.end(), [](const Gap& a, const Gap& b) {
    return std::tie(a.source, a.owner, b.time) < std::tie(b.source, b.owner, a.time);
  });
  const auto repeats = [](const Gap& a, const Gap& b) {
    return a.source == b.source && a.owner == b.owner;
  };
  gaps.erase(std::unique(gaps.begin(), gaps.end(), repeats), gaps.end());
  return gaps;
}

// Collects gaps, and the lineages of other tensors, into one.
class Merger {
 public:
  void add(Gap gap) {
    merged_.latest = std::max(merged_.latest, gap.time);
    merged_.gaps.push_back(std::move(gap));
  }

  void inherit(const Tensor& x) {
    if (!has_gaps(x)) return;
    const SharedLineage& parent = Identity::lineage(x);
    if (!merged_.parents.empty() && merged_.parents.back() == parent) return;
    merged_.parents.push_back(parent);
    merged_.depth = std::max(merged_.depth, parent->depth + 1);
    merged_.latest = std::max(merged_.latest, parent->latest);
  }

  void give_to(std::span<Tensor> outputs) {
    if (merged_.latest == 0) return;
    if (merged_.depth > deepest_lineage)
      merged_ = {.gaps = current_gaps(merged_), .latest = merged_.latest};
    const SharedLineage lineage = merged_.gaps.empty() && merged_.parents.size() == 1
                                      ? merged_.parents[0]
                                      : std::make_shared<const Lineage>(std::move(merged_));
    for (Tensor& y : outputs) {
      if (y.defined() && is_floating(y.dtype())) Identity::set_lineage(y, lineage);
    }
  }

 private:
  Lineage merged_;
};

}  // namespace

bool Identity::is_refilled(const Tensor& x) { return x.lineage_ && x.lineage_->is_refilled; }

bool Gap::is_missed_by(const Recording& tape) const {
  return cause == other_thread ? owner != tape.thread && time > tape.began : owner == tape.began;
}

void Gap::refuse(std::string_view target) const {
  if (cause == other_thread) {
    fail(
        "gradient: y uses a tensor that another thread computed from {}, and a tape records only "
        "its own thread; give each thread a tape and add their Gradients, or make that tensor a "
        "constant with NoRecord there, or with stop_gradient",
        target);
  }
  if (cause == own_gradient) {
    fail(
        "gradient: y uses a gradient that this tape computed from {}, and no tape records its own "
        "backward pass; take that gradient with a second tape, or make it a constant with "
        "stop_gradient",
        target);
  }
  if (cause == recomputed) {
    fail(
        "gradient: y uses a tensor that a function under recompute made from {} and did not "
        "return; make it one of the results, or a constant with stop_gradient",
        target);
  }
  fail(
      "gradient: the derivative for {} passes through the backward rule of {}, which uses raw or "
      "captured values that may depend on it; give the op a .definition, or write the rule in ops "
      "on "
      "b.dy(), b.input() and b.output(), with stop_gradient around a true constant and Tensor{{}} "
      "for a gradient of zero",
      target, op);
}

std::vector<Gap> gaps_behind(const Tensor& x) {
  return has_gaps(x) ? current_gaps(*Identity::lineage(x)) : std::vector<Gap>{};
}

void refuse_gaps(const Recording& tape, const Tensor& y, std::span<const Target> targets) {
  std::vector<Gap> gaps = gaps_behind(y);
  std::erase_if(gaps, [&](const Gap& gap) { return !gap.is_missed_by(tape); });
  if (gaps.empty() || LiveTapes::here().any_observer(tape, &Observer::allows_gaps)) return;
  std::unordered_map<Id, std::size_t> asked;
  for (std::size_t i = 0; i < targets.size(); ++i) asked.emplace(targets[i].id, i);
  NodeSet is_target{tape.nodes};
  for (const Target& target : targets)
    is_target[tape.find(target.id)] = tape.find(target.id) != no_node;
  const NodeSet needed = tape.results_of(is_target);
  for (const Gap& gap : gaps) {
    if (asked.contains(gap.source)) gap.refuse(name_of(targets, asked[gap.source]));
    if (!needed[tape.find(gap.source)]) continue;
    const NodeSet behind = tape.sources_of(tape.find(gap.source));
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (behind[tape.find(targets[i].id)]) gap.refuse(name_of(targets, i));
    }
  }
}

Id announce_tape() {
  Id began = 0;
  change_beginnings([&](std::vector<Id>& all) { began = all.emplace_back(Identity::fresh()); });
  return began;
}

void withdraw_tape(Id began) {
  change_beginnings([&](std::vector<Id>& all) { std::erase(all, began); });
}

bool may_have_gaps(const LiveTapes& live, const Tensor& a, const Tensor& b) {
  return has_gaps(a) || has_gaps(b) || are_tapes_elsewhere(live);
}

void pass_on_gaps(const LiveTapes& live, std::span<Tensor> outputs,
                  std::span<const Tensor> inputs) {
  const bool is_paused = live.paused_before != 0;
  // While a tape walks, the whole pass gets the gaps behind its y.
  const auto is_walking = [](const auto& tape) { return tape->walking; };
  const bool is_gap =
      are_tapes_elsewhere(live) && !is_paused && std::ranges::none_of(live.all, is_walking);
  if (!is_gap && std::ranges::none_of(inputs, has_gaps)) return;
  if (outputs.empty() || (is_paused && Identity::of(outputs[0]) == 0)) return;

  const auto is_own = [&](Id id) {
    return (id & parameter_bit) == 0 &&
           std::any_of(live.all.begin(), live.all.end(),
                       [&](const auto& tape) { return !tape->ended && tape->follows(id); });
  };
  Merger merger;
  for (const Tensor& x : inputs) {
    merger.inherit(x);
    const Id id = is_gap ? Identity::of(x) : 0;
    if (id != 0 && !is_own(id)) merger.add({Gap::other_thread, id, live.thread});
  }
  merger.give_to(outputs);
}

void pass_on_gaps(const Recording& tape, std::span<Tensor> gradients, const Tensor& y,
                  const Tensor& dy) {
  if (tape.began < LiveTapes::here().paused_before) return;
  Merger of_pass;
  for (const Tensor* x : {&y, &dy}) {
    of_pass.inherit(*x);
    if (tape.options.reusable && tape.follows(Identity::of(*x)))
      of_pass.add({Gap::own_gradient, Identity::of(*x), tape.began});
  }
  for (Tensor& gradient : gradients) {
    Merger merger = of_pass;
    merger.inherit(gradient);
    merger.give_to({&gradient, 1});
  }
}

void inherit_gaps(Tensor& total, const Tensor& contribution) {
  if (!has_gaps(contribution)) return;
  Merger merger;
  merger.inherit(total);
  merger.inherit(contribution);
  merger.give_to({&total, 1});
}

void add_gaps(std::span<Tensor> tensors, const std::vector<Gap>& gaps) {
  for (Tensor& x : tensors) {
    Merger merger;
    merger.inherit(x);
    for (const Gap& gap : gaps) merger.add(gap);
    merger.give_to({&x, 1});
  }
}

}  // namespace tare
