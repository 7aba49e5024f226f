#pragma once

#include <mpi.h>

#include <chrono>
#include <optional>
#include <vector>

#include "train/ranks.hpp"

namespace tare {

/// The ranks of MPI_COMM_WORLD. MPI itself waits for ever on a rank that never joins a collective,
/// so each begins with a roll call, which a rank that fails or ends answers too.
class MpiRanks : public Ranks {
 public:
  /// Whether mpirun started several processes, or the program has started MPI.
  static bool are_wanted();

  MpiRanks();

  void sum(std::string_view what, Array& values) override;
  void broadcast(std::string_view what, std::string& bytes) override;
  std::string fail_together(const std::string& message) override;

  /// The last call.
  void leave(bool is_unwinding);

 private:
  struct Answer;

  /// Every rank's answer, or none if `patience` ran out.
  std::vector<Answer> gather(const Answer& own, std::chrono::steady_clock::duration patience);

  /// Sets `failure_` unless all the ranks are at one with rank 0. `message` is this rank's.
  void note_failure(const std::vector<Answer>& answers, std::string message);

  /// Both of those. Returns rank 0's answer.
  Answer roll_call(const Answer& own, std::string message = {});

  /// The same, but it throws that failure.
  Answer meet(const Answer& own);

  void broadcast_from(int root, std::string& bytes, std::int64_t size);

  MPI_Comm world_ = MPI_COMM_NULL;  // a copy, so that the program's own messages stay apart
  bool started_mpi_ = false;
  bool one_has_left_ = false;
  std::optional<std::string> failure_;  // what the last roll call told every rank
};

}  // namespace tare
