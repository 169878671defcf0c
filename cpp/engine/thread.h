#pragma once

// One thread owns MLX for the whole process, because MLX binds its streams to threads. Every array is evaluated and
// destroyed there. Long jobs do a slice and post the rest, so that they take turns.

#include <chrono>
#include <functional>
#include <memory>

namespace mi::engine {

// Runs `task` after those posted before it. It must report its own errors. Callable from any thread.
void post(std::function<void()> task);

// A job of small parts ends a slice with the first part that ends after this long.
constexpr auto kSlice = std::chrono::milliseconds(50);

// For the next slice of a job whose last one took `spent`. Other tasks go first until they have had as long, so that a
// job of long slices leaves half of the time to those of short ones.
void post_after_others(std::chrono::steady_clock::duration spent, std::function<void()> task);

enum class Urgency { awaited, background };

// Runs `task` on the thread that waits for disks. Background tasks run in order, and awaited ones go before them. It
// must not touch MLX, nor be the last to hold an array.
void post_io(Urgency urgency, std::function<void()> task);

// Runs `task` on the thread that compiles grammars. It must not touch MLX either.
void post_grammar(std::function<void()> task);

// Lets the running tasks end, drops the others, and joins every thread. Later tasks are dropped too. This must happen
// before MLX's exit handlers free its allocator, which is what the next two are for.
void shut_down();

// For the thread that will end the process.
void shut_down_with_this_thread();

// For any other thread, once it has cancelled its jobs for good. It waits for the slice that is running.
void prepare_for_exit();

// An object that is destroyed on the engine thread, whichever thread lets go of it last.
template <class T, class... Arguments>
std::shared_ptr<T> make_owned(Arguments&&... arguments) {
  return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...),
                            [](T* object) { post([object] { delete object; }); });
}

}  // namespace mi::engine
