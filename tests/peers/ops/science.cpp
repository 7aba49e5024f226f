#include "subjects.hpp"

namespace {

Tensor lbfgs_loss(const std::string& name, const Tensor& w, In x) {
  if (name == "rosenbrock") {
    const Tensor head = slice(w, 0, 0, -1);
    return sum(square(1 - head) + 100 * square(slice(w, 0, 1, w.size()) - square(head)));
  }
  if (name == "bowl") return sum(x[1] * square(w));
  return mean(square(tanh(matmul(x[1], w)) - x[2])) + 0.01 * sum(square(w));
}

// The parameters after each step, and the count of evaluations if that is asked for.
Tensors lbfgs_iterates(In x, Given given) {
  const Parameter w{x[0]};
  LBFGS optimizer{
      {{"w", w}},
      {.learning_rate = given.number("lr", 1),
       .max_iter = given.integer("max_iter", 20),
       .max_eval = given.has("max_eval") ? std::optional{given.integer("max_eval")} : std::nullopt,
       .tolerance_change = given.number("tolerance_change", 1e-9),
       .history_size = given.integer("history_size", 100),
       .strong_wolfe = !given.flag("fixed")}};
  Tensors results;
  Index evaluations = 0;
  for (Index step = 0; step < given.integer("steps"); ++step) {
    evaluations += optimizer.step([&] { return lbfgs_loss(given.text("loss"), w, x); }).evaluations;
    results.emplace_back(w.value());
  }
  if (!given.flag("fixed")) results.push_back(scalar(evaluations));
  return results;
}

}  // namespace

Subjects science_subjects() {
  return {
      {"cholesky", of_op([](In x, Given given) { return cholesky(x[0], {given.flag("upper")}); })},
      {"cholesky_solve",
       of_op([](In x, Given given) { return cholesky_solve(x[1], x[0], {given.flag("upper")}); })},
      {"det", of_op([](In x, Given) { return det(x[0]); })},
      {"inv", of_op([](In x, Given) { return inv(x[0]); })},
      {"LBFGS", of_op(lbfgs_iterates)},
      {"logdet", of_op([](In x, Given) { return logdet(x[0]); })},
      {"slogdet", of_op([](In x, Given) {
         const SignedLogDet parts = slogdet(x[0]);
         return Tensors{parts.sign, parts.logabsdet};
       })},
      {"solve", of_op([](In x, Given) { return solve(x[0], x[1]); })},
      {"solve_triangular", of_op([](In x, Given given) {
         return solve_triangular(x[0], x[1], {given.flag("upper"), given.flag("unitriangular")});
       })},
      {"recompute", of_op([](In x, Given) {
         return recompute(
             [w = x[1]](const Tensor& h) { return tanh(matmul(gelu(matmul(h, w)), w)); }, x[0]);
       })},
      {"jacobian", of_op([](In x, Given) {
         return jacobian([&](const Tensor& v) { return sin(matmul(x[1], exp(v))); }, x[0]);
       })},
  };
}
