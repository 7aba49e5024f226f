#include <sstream>

#include "subjects.hpp"

namespace {

std::vector<std::string> fields_of(const std::string& text, char separator) {
  std::vector<std::string> fields;
  std::istringstream stream{text + separator};
  for (std::string field; std::getline(stream, field, separator);) fields.push_back(field);
  return fields;
}

Shape list_in(Given given, const std::string& name) {
  Shape list;
  if (!given.has(name)) return list;
  for (const std::string& field : fields_of(given.text(name), ','))
    list.push_back(std::stoll(field));
  return list;
}

// Python's, without spaces. "t" stands for the next of the inputs from `next` on.
Subscripts subscripts_in(Given given, In x, std::size_t next) {
  std::vector<Subscript> list;
  for (const std::string& field : fields_of(given.text("at"), ',')) {
    const std::vector<std::string> parts = fields_of(field, ':');
    const auto part = [&](std::size_t i) -> std::optional<Index> {
      if (i >= parts.size() || parts[i].empty()) return std::nullopt;
      return std::stoll(parts[i]);
    };
    list.push_back(field == "t"        ? Subscript{x.at(next++)}
                   : field == "..."    ? Subscript{ellipsis}
                   : field == "None"   ? Subscript{new_axis}
                   : parts.size() == 1 ? Subscript{std::stoll(field)}
                                       : Subscript{range(part(0), part(1), part(2).value_or(1))});
  }
  return list;
}

MakeSubject of_reduction(Tensor (*function)(const Tensor&, const Axes&, const ReduceOptions&)) {
  return of_op(
      [=](In x, Given a) { return function(x[0], list_in(a, "axes"), {a.flag("keepdim")}); });
}

MakeSubject of_placement(Tensor (*function)(const Tensor&, int, const Tensor&, const Tensor&)) {
  return of_op([=](In x, Given a) { return function(x[0], a.axis(), x[1], x[2]); });
}

Tensors values_and_indices(const SortResult& sorted) { return {sorted.values, sorted.indices}; }

Tensor stepped_through(In x, Given /*given*/) {
  Tensor state = x[0][0];
  for (Index t = 1; t < x[0].shape()[0]; ++t) state += x[0][t];
  return state;
}

Tensor general_range(In /*x*/, Given a) {
  if (a.flag("integers")) return arange(a.integer("begin"), a.integer("end"), a.integer("step"));
  return arange(a.number("begin"), a.number("end"), a.number("step"));
}

}  // namespace

Subjects indexing_subjects() {
  return {
      {"index", of_op([](In x, Given a) { return x[0][subscripts_in(a, x, 1)]; })},
      {"index_put", of_op([](In x, Given a) {
         return index_put(x[0], subscripts_in(a, x, 2), x[1], {a.flag("accumulate")});
       })},
      {"steps", of_op(stepped_through)},
      {"flip", of_op([](In x, Given a) { return flip(x[0], list_in(a, "axes")); })},
      {"roll",
       of_op([](In x, Given a) { return roll(x[0], list_in(a, "shifts"), list_in(a, "axes")); })},
      {"repeat", of_op([](In x, Given a) { return repeat(x[0], list_in(a, "repeats")); })},
      {"repeat_interleave", of_op([](In x, Given a) {
         return repeat_interleave(x[0], a.integer("repeats"), a.axis());
       })},
      {"diagonal", of_op([](In x, Given a) {
         return diagonal(x[0], a.integer("offset"), a.axis(),
                         static_cast<int>(a.integer("second")));
       })},
      {"scatter", of_placement(scatter)},
      {"scatter_add", of_placement(scatter_add)},
      {"index_copy", of_placement(index_copy)},
      {"index_add", of_placement(index_add)},
      {"masked_select", of_op([](In x, Given) { return masked_select(x[0], x[1]); })},
      {"nonzero", of_op([](In x, Given) { return nonzero(x[0]); })},
      {"sort", of_op([](In x, Given a) {
         return values_and_indices(sort(x[0], a.axis(), {a.flag("descending")}));
       })},
      {"argsort",
       of_op([](In x, Given a) { return argsort(x[0], a.axis(), {a.flag("descending")}); })},
      {"topk", of_op([](In x, Given a) {
         return values_and_indices(topk(x[0], a.integer("k"), a.axis(), {!a.flag("smallest")}));
       })},
      {"cumsum", of_op([](In x, Given a) { return cumsum(x[0], a.axis()); })},
      {"prod", of_reduction(prod)},
      {"any", of_reduction(any)},
      {"all", of_reduction(all)},
      {"isnan", of_op([](In x, Given) { return isnan(x[0]); })},
      {"isinf", of_op([](In x, Given) { return isinf(x[0]); })},
      {"isfinite", of_op([](In x, Given) { return isfinite(x[0]); })},
      {"tril", of_op([](In x, Given a) { return tril(x[0], a.integer("offset")); })},
      {"triu", of_op([](In x, Given a) { return triu(x[0], a.integer("offset")); })},
      {"eye", of_op([](In, Given a) { return eye(a.integer("rows"), a.integer("columns")); })},
      {"linspace", of_op([](In x, Given a) {
         return linspace(a.number("begin"), a.number("end"), a.integer("count"), x[0].dtype());
       })},
      {"arange", of_op(general_range)},
      {"einsum", of_op([](In x, Given a) { return einsum(a.text("equation"), x); })},
      {"Embedding", of_layer([](Given a) {
         return Embedding{a.integer("count"), a.integer("width"), {a.integer("padding_idx")}};
       })},
  };
}
