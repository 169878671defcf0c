#pragma once

#include <cstddef>

namespace mi::cpu {

constexpr int kMaxThreads = 256;

namespace detail {
void run_jobs(int threads, int jobs, void (*call)(const void*, int), const void* body);
}

// Calls body(job) for each job from 0 to `jobs`, on this thread and up to `threads - 1` of the pool's. Each thread
// starts on its own consecutive share, so that it streams through memory, and then takes from the ends of the others'.
// If a job throws, the first exception is rethrown here once all have ended. Calls must not nest.
template <class Body>
void parallel_for(int threads, int jobs, const Body& body) {
  detail::run_jobs(threads, jobs, [](const void* erased, int job) { (*static_cast<const Body*>(erased))(job); }, &body);
}

// Lets the pool's threads sleep at once, for a caller that is about to wait for others that need the cores.
void rest_pool();

// Ends the pool's threads. The next call starts them again.
void stop_pool();

}  // namespace mi::cpu
