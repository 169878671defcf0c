#include "base/machine.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sched.h>
#include <unistd.h>
#endif

#include "base/error.h"

namespace mi {
namespace {

#ifdef __APPLE__

uint64_t sysctl_number(const char* name) {
  uint64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

size_t find_memory() { return sysctl_number("hw.memsize"); }

// The performance cores. A virtual machine may not tell them apart.
int find_cores() {
  const uint64_t fast = sysctl_number("hw.perflevel0.physicalcpu");
  return static_cast<int>(fast ? fast : sysctl_number("hw.physicalcpu"));
}

#else

// Our control group and its ancestors, each of which may set a limit. By default those of version 2.
std::vector<std::filesystem::path> control_groups(const char* root = "/sys/fs/cgroup", std::string_view mark = "::/") {
  std::vector<std::filesystem::path> groups{root};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const size_t at = line.find(mark);
    if (at == line.npos) continue;
    for (const auto& part : std::filesystem::path(line.substr(at + mark.size())))
      groups.push_back(groups.back() / part);
  }
  return groups;
}

size_t find_memory() {
  size_t bytes = size_t(sysconf(_SC_PHYS_PAGES)) * size_t(sysconf(_SC_PAGESIZE));
  const auto lower_to = [&](const std::filesystem::path& path) {
    if (size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  };
  for (const auto& group : control_groups()) lower_to(group / "memory.max");
  for (const auto& group : control_groups("/sys/fs/cgroup/memory", ":memory:/"))
    lower_to(group / "memory.limit_in_bytes");
  return bytes;
}

int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    int first = 0;
    std::ifstream siblings(join("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    cores.insert(siblings >> first ? first : cpu);
  }
  return static_cast<int>(cores.size());
}

int find_cores() {
  double cores = physical_cores();
  double quota = 0, period = 0;
  for (const auto& group : control_groups()) {
    if (std::ifstream(group / "cpu.max") >> quota >> period) cores = std::min(cores, quota / period);
  }
  if (std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota && quota > 0 &&
      std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period) {
    cores = std::min(cores, quota / period);
  }
  return static_cast<int>(std::lround(cores));
}

#endif

}  // namespace

size_t machine_memory() {
  static const size_t bytes = find_memory();
  return bytes;
}

int machine_cores() {
  static const int cores = std::max(1, find_cores());
  return cores;
}

}  // namespace mi
