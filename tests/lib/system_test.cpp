// The library among other processes: quotas, shared folders, permissions.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "lib/cores.hpp"
#include "lib/file.hpp"
#include "lib/rewind.hpp"
#include "support/testing.hpp"

TEST_CASE("the CPU quota is the tightest of a cgroup's and its parents', rounded up") {
  const Folder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  };
  CHECK_FALSE(cpu_quota(root.path));
  write("proc/self/cgroup", "0::/jobs/mine\n");
  write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
  CHECK_FALSE(cpu_quota(root.path));
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  CHECK(cpu_quota(root.path) == 3);

  write("proc/self/cgroup", "5:cpuset:/\n3:cpu,cpuacct:/docker/not-mounted\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(cpu_quota(root.path));
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  CHECK(cpu_quota(root.path) == 1);
}

TEST_CASE("a replaced file keeps its permissions, and a link stays a link") {
  namespace fs = std::filesystem;
  const Folder folder;
  fs::create_symlink("weights", folder / "latest");
  replace_file(folder / "latest", "first");
  for (const int mode : {0600, 0664, 0440}) {
    fs::permissions(folder / "weights", static_cast<fs::perms>(mode));
    replace_file(folder / "latest", "later");
    CHECK(static_cast<int>(fs::status(folder / "weights").permissions()) == mode);
  }
  CHECK(fs::is_symlink(folder / "latest"));
  CHECK(folder.read("weights") == "later");
}

TEST_CASE("a save removes what a killed one left, and spares one that is under way") {
  const Folder folder;
  // A process in another container may have this pid.
  const std::string busy = ".tare-" + std::to_string(getpid()) + "-0.tmp";
  const int held = open(folder.write(busy, "another's").c_str(), O_WRONLY);
  REQUIRE(flock(held, LOCK_EX) == 0);
  folder.write(".tare-0123456789abcdef.tmp", "half");
  for (int i = 0; i < 20; ++i) replace_file(folder / "mine", "mine");
  CHECK_FALSE(std::filesystem::exists(folder / ".tare-0123456789abcdef.tmp"));
  CHECK(folder.read(busy) == "another's");
  close(held);
}

TEST_CASE("writers in one folder never get each other's bytes", "[threads]") {
  const Folder folder;
  std::atomic<int> whole = 0;
  const auto write = [&](const std::string& name) {
    for (int i = 0; i < 50; ++i) {
      replace_file(folder / name, name);
      whole += folder.read(name) == name ? 1 : 0;
    }
  };
  std::thread other{write, "other"};
  write("one");
  other.join();
  CHECK(whole == 100);
}

TEST_CASE("rewinding the default generator undoes no other thread's draws", "[threads]") {
  manual_seed(4);
  const Values first = values(rand({2}));
  const Values second = values(rand({2}));
  manual_seed(4);
  Generator& taken_before = default_generator();
  {
    const Rewind rewind;
    taken_before.uniform({100}, 0, 1);
    rand({100});
    Values drawn;
    std::thread{[&] { drawn = values(rand({2})); }}.join();
    CHECK(drawn == first);
  }
  CHECK(values(rand({2})) == second);
}
