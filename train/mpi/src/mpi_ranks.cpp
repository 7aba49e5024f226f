#include "mpi_ranks.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <tare/runtime.hpp>
#include <thread>

#include "lib/cores.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "train/launcher.hpp"

namespace tare {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t longest_message = 1 << 28;  // MPI counts elements in an int
constexpr std::int64_t any_size = -1;
constexpr auto longest_wait_after_failing = 10s;
constexpr auto longest_wait_while_unwinding = 2s;

// False if `patience` ran out. A long wait sleeps, and leaves the core to a rank that has work.
bool wait_for(MPI_Request& request, Clock::duration patience) {
  const Clock::time_point start = Clock::now();
  while (true) {
    int is_done = 0;
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (is_done != 0) return true;
    const Clock::duration waited = Clock::now() - start;
    if (waited > patience) return false;
    if (waited > 50ms) std::this_thread::sleep_for(200us);
  }
}

// An idle OpenMP thread spins, so ranks that each took every core would starve one another.
void divide_cores(MPI_Comm world) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int neighbours = 1;
  MPI_Comm_size(machine, &neighbours);
  std::bitset<4096> allowed;
  for (const int core : allowed_cores())
    allowed.set(static_cast<std::size_t>(core) % allowed.size());
  MPI_Allreduce(MPI_IN_PLACE, &allowed, sizeof allowed, MPI_BYTE, MPI_BOR, machine);
  const auto of_machine = static_cast<int>(allowed.count());
  const int cores = std::min(of_machine, cpu_quota().value_or(of_machine));
  MPI_Comm_free(&machine);
  if (std::getenv("OMP_NUM_THREADS") == nullptr)
    set_num_threads(std::clamp(cores / neighbours, 1, num_threads()));
}

[[noreturn]] void refuse_launcher(const std::string& setting) {
  fail(
      "DataParallel: {} says that this is one of several processes, but the MPI that tare was "
      "built "
      "with cannot join them, so each would train alone; start them with its own mpirun or srun "
      "--mpi=pmix, or unset that variable",
      setting);
}

// Open MPI ends the program if it finds Slurm but no way to reach the other ranks.
bool can_reach_launcher() {
#ifdef OPEN_MPI
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         (std::getenv("PMI_FD") != nullptr && std::getenv("SLURM_STEP_NUM_TASKS") != nullptr);
#else
  return true;
#endif
}

// The ops' threads never call MPI, but it must allow them to exist.
void obey_thread_level() {
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (is_main == 0 && level < MPI_THREAD_SERIALIZED) {
    fail(
        "DataParallel: MPI may be called only by the thread that started it; make the DataParallel "
        "there, or ask MPI_Init_thread for MPI_THREAD_SERIALIZED");
  }
  if (level < MPI_THREAD_FUNNELED) set_num_threads(1);
}

}  // namespace

struct MpiRanks::Answer {
  enum State : std::int64_t { working, failed, leaving };

  Answer() = default;
  Answer(State now, std::string_view doing, std::size_t bytes)
      : state{now}, size{static_cast<std::int64_t>(bytes)} {
    doing.copy(what.data(), what.size() - 1);
  }

  bool agrees_with(const Answer& first) const {
    return what == first.what && (size == first.size || size == any_size);
  }

  std::string text() const {
    return size > 0 ? fmt::format("{} ({} bytes)", what.data(), size) : what.data();
  }

  State state = working;
  std::int64_t size = 0;
  std::array<char, 32> what{};
};

bool MpiRanks::are_wanted() {
  int is_started = 0;
  MPI_Initialized(&is_started);
  return is_started != 0 || launch_of_several();
}

MpiRanks::MpiRanks() {
  int is_started = 0;
  int has_ended = 0;
  MPI_Initialized(&is_started);
  MPI_Finalized(&has_ended);
  static bool started_before = false;
  if (has_ended != 0 || started_before)
    fail("DataParallel: MPI cannot start again; keep the first DataParallel for the whole program");
  const std::optional<std::string> launch = launch_of_several();
  if (is_started == 0 && launch && !can_reach_launcher()) refuse_launcher(*launch);
  started_before = started_mpi_ = is_started == 0;
  int provided = 0;
  if (started_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  obey_thread_level();
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  if (launch && count == 1) refuse_launcher(*launch);
  MPI_Comm_dup(MPI_COMM_WORLD, &world_);
  MPI_Comm_set_errhandler(world_, MPI_ERRORS_ARE_FATAL);  // so no call's status needs checking
  MPI_Comm_rank(world_, &rank);
  divide_cores(world_);
}

void MpiRanks::sum(std::string_view what, Array& values) {
  meet({Answer::working, what, values.bytes()});
  char* const first = static_cast<char*>(values.writable_data());
  for (Index done = 0; done < values.size(); done += longest_message) {
    MPI_Allreduce(MPI_IN_PLACE, first + done * size_of(values.dtype()),
                  static_cast<int>(std::min(values.size() - done, longest_message)),
                  values.dtype() == DType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, world_);
  }
}

void MpiRanks::broadcast(std::string_view what, std::string& bytes) {
  Answer own{Answer::working, what, bytes.size()};
  if (rank != 0) own.size = any_size;
  broadcast_from(0, bytes, meet(own).size);
}

std::string MpiRanks::fail_together(const std::string& message) {
  if (!failure_) roll_call({Answer::failed, "", message.size()}, message);
  return *failure_;
}

void MpiRanks::leave(bool is_unwinding) {
  // The exception's handler is yet to print its message, and then the exit ends the job. A program
  // that started MPI itself would wait in its MPI_Finalize instead.
  if (is_unwinding && started_mpi_) return;
  if (!one_has_left_) {
    // The others may be in a call of the program's own, which only that handler can end.
    const auto patience = is_unwinding ? longest_wait_while_unwinding : Clock::duration::max();
    const std::vector<Answer> answers = gather({Answer::leaving, "", 0}, patience);
    if (answers.empty()) return;
    note_failure(answers, "");
  }
  MPI_Comm_free(&world_);
  if (started_mpi_) MPI_Finalize();
}

std::vector<MpiRanks::Answer> MpiRanks::gather(const Answer& own, Clock::duration patience) {
  std::vector<Answer> answers(count, own);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, answers.data(), sizeof own, MPI_BYTE, world_, &request);
  if (wait_for(request, patience)) return answers;
  // A collective cannot be cancelled, so MPI may write here until the process ends.
  static std::list<std::vector<Answer>> abandoned;
  abandoned.push_back(std::move(answers));
  return {};
}

MpiRanks::Answer MpiRanks::roll_call(const Answer& own, std::string message) {
  const std::vector<Answer> answers = gather(
      own, own.state == Answer::failed ? longest_wait_after_failing : Clock::duration::max());
  if (answers.empty()) {
    fmt::print(stderr, "tare: rank {}: {}\n", rank, printable(message));
    MPI_Abort(world_, 2);
  }
  note_failure(answers, std::move(message));
  return answers[0];
}

void MpiRanks::note_failure(const std::vector<Answer>& answers, std::string message) {
  const auto first_that = [&](const auto& holds) {
    return static_cast<int>(std::find_if(answers.begin(), answers.end(), holds) - answers.begin());
  };
  const int failed = first_that([](const Answer& a) { return a.state == Answer::failed; });
  const int left = first_that([](const Answer& a) { return a.state == Answer::leaving; });
  const int working = first_that([](const Answer& a) { return a.state == Answer::working; });
  const int astray = first_that([&](const Answer& a) { return !a.agrees_with(answers[0]); });
  one_has_left_ = left < count;
  failure_.reset();
  if (failed < count) {
    broadcast_from(failed, message, answers[failed].size);
    failure_ = failed == 0 ? message : fmt::format("rank {}: {}", failed, message);
  } else if (one_has_left_) {
    failure_ = working < count ? fmt::format("rank {} has ended, but rank {} waits for it in {}",
                                             left, working, answers[working].text())
                               : "the ranks have ended";
  } else if (astray < count) {
    failure_ = fmt::format("the ranks are out of step: rank 0 is in {}, but rank {} in {}",
                           answers[0].text(), astray, answers[astray].text());
  }
}

MpiRanks::Answer MpiRanks::meet(const Answer& own) {
  const Answer first = one_has_left_ ? own : roll_call(own);
  if (failure_) throw Error{*failure_};
  return first;
}

void MpiRanks::broadcast_from(int root, std::string& bytes, std::int64_t size) {
  bytes.resize(static_cast<std::size_t>(size));
  for (std::int64_t done = 0; done < size; done += longest_message) {
    MPI_Bcast(bytes.data() + done, static_cast<int>(std::min(size - done, longest_message)),
              MPI_BYTE, root, world_);
  }
}

}  // namespace tare
