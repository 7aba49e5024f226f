// Training one model in several processes, over MPI (CMake target tare::mpi). docs/distributed.md
// shows how.
#pragma once

#include <memory>
#include <tare/checkpoint.hpp>
#include <tare/dataset.hpp>
#include <tare/tape.hpp>

namespace tare {

/// How the ranks work together.
struct DataParallelOptions {
  /// In training, batch norm takes its statistics from the whole batch and not from a rank's share,
  /// and so do instance norm's running statistics.
  bool sync_batch_norm = true;
};

/// Makes this process one rank of the job that mpirun started. While it lives, `fit` on this thread
/// trains on all the ranks, and batch norm is synchronized. Without mpirun there is one rank, and
/// MPI is not started.
///
/// Every rank must make the same calls in the same order, but for `rank` and `size`. Each throws if
/// another rank has failed, has ended or is in another call.
class DataParallel {
 public:
  /// Starts MPI, unless the program has, and divides each machine's cores among its ranks, unless
  /// OMP_NUM_THREADS is set. If MPI grants only MPI_THREAD_SINGLE, as MPI_Init does, ops get one
  /// thread. Throws if another one lives, if an earlier one started MPI, if MPI does not allow this
  /// thread to call it, or if a launcher started several processes that MPI cannot join.
  explicit DataParallel(const DataParallelOptions& options = {});
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

  /// Waits for the other ranks, and ends MPI if it started it. If an exception is passing it leaves
  /// that to the process's exit, at which mpirun ends the job.
  ~DataParallel();

  /// This process's number, from 0, and how many there are.
  int rank() const;
  int size() const;

  /// Gives every rank the weights and buffers of rank 0, or all the parts of its checkpoint. The
  /// others also get default generators of their own, so that their dropout differs.
  void broadcast(Module& model) const;
  void broadcast(const Checkpoint& checkpoint) const;

  /// This rank's rows of each batch, with rank 0's order, flips and crops. Shares differ by one row
  /// at most, and may be empty. Throws unless all ranks have as many examples and one batch size.
  Batches share(const Batches& batches) const;

  /// In place of `tape.gradient`: the gradient of the whole batch's loss, as constants, on every
  /// rank. `loss` is the mean over this rank's share, and `weight` is what it was divided by,
  /// usually the number of rows. Throws unless `loss` has one element and `weight` is finite and 0
  /// or more.
  Gradients gradient(Tape& tape, const Tensor& loss, const Parameters& parameters, double weight,
                     const GradientOptions& options = {}) const;

  /// The mean of the ranks' values by such weights, as for a loss to print. A value of weight 0 is
  /// left out.
  double mean(double value, double weight = 1) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tare
