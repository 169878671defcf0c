// What metal/prelude.h and Metal's library give, for a CPU. A group's threads are coroutines that take turns at
// barriers.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define device
#define thread
#define threadgroup
#define __expf expf

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef _Float16 half;
struct alignas(8) uint2 {
  uint x, y;
};
struct alignas(16) uint4 {
  uint x, y, z, w;
};

template <typename To, typename From>
To as_type(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct bfloat16_t {
  bfloat16_t() = default;
  explicit bfloat16_t(float value) {
    const uint whole = as_type<uint>(value);
    bits = value != value ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return as_type<float>(uint(bits) << 16); }
  ushort bits;
};

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline float rsqrt(float x) { return 1 / sqrtf(x); }
inline uint and_or(uint bits, uint kept, uint added) { return (bits & kept) | added; }
inline uint add_bytes(uint bytes, uint start) {
  const uint pairs = (bytes & 0xff00ffu) + (bytes >> 8 & 0xff00ffu);
  return start + (pairs * 0x10001u >> 16);
}
inline void await_inputs() {}
inline void fetch_ahead(const void*, int) {}

inline void add_to(uint* counter, uint amount) { *counter += amount; }

namespace {

struct Operand {
  void* data;
  template <typename Value>
  operator Value*() const {
    return static_cast<Value*>(data);
  }
};

struct Barrier {
  int arrived, round;
};

struct Thread {
  ucontext_t start;
  void* place[5];
  const Barrier* awaited;
  int round, exchanges;
  bool done;
  uint offered[2][8];
  char stack[1 << 16];
};

Thread threads[1024];
Barrier simd_barriers[32], group_barrier;
void* scheduler[5];
int current, thread_count;

// Unlike swapcontext, these make no system call.
__attribute__((noinline)) void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) void switch_to(void** to, void** from) {
  if (!__builtin_setjmp(from)) to[1] ? jump(to) : void(setcontext(&threads[current].start));
}

void wait_at(Barrier& barrier, int count) {
  Thread& self = threads[current];
  self.awaited = &barrier;
  self.round = barrier.round;
  if (++barrier.arrived == count) barrier = {0, barrier.round + 1};
  switch_to(scheduler, self.place);
}

// Gives a function from a lane to what that lane offered. It holds until the next exchange.
template <typename Value>
auto exchange(Value value) {
  const int side = threads[current].exchanges++ % 2, first = current / 32 * 32;
  memcpy(threads[current].offered[side], &value, sizeof(value));
  wait_at(simd_barriers[current / 32], 32);
  return [=](int lane) {
    Value other;
    memcpy(&other, threads[first + lane].offered[side], sizeof(other));
    return other;
  };
}

template <typename Place, typename Body>
void each_thread(const int* grid, int shared_floats, Body body) {
  static Body* run;
  static Place place;
  static float* shared;
  const size_t bytes = 4 * shared_floats, margin = 256;
  run = &body;
  shared = static_cast<float*>(malloc(bytes + margin));
  thread_count = grid[3];
  for (int group = 0; group < grid[0] * grid[1] * grid[2]; ++group) {
    place = {group % grid[0], group / grid[0] % grid[1], group / grid[0] / grid[1], grid[0], 0, thread_count};
    memset(shared, 0xff, bytes + margin);
    for (current = 0; current < thread_count; ++current) {
      Thread& self = threads[current];
      self.awaited = nullptr;
      self.done = self.exchanges = 0;
      if (group > 0) continue;
      self.place[1] = nullptr;
      getcontext(&self.start);
      self.start.uc_stack.ss_sp = self.stack;
      self.start.uc_stack.ss_size = sizeof(self.stack);
      makecontext(
          &self.start,
          +[] {
            for (;; switch_to(scheduler, threads[current].place)) {
              place.index = current;
              (*run)(place, shared);
              threads[current].done = true;
            }
          },
          0);
    }
    for (int left = thread_count; left > 0;) {
      bool moved = false;
      // Every other group goes backwards, so that a missing barrier shows whichever thread it concerns.
      for (int turn = 0; turn < thread_count; ++turn) {
        Thread& self = threads[current = group % 2 ? thread_count - 1 - turn : turn];
        if (self.done || (self.awaited && self.awaited->round == self.round)) continue;
        switch_to(self.place, scheduler);
        moved = true;
        left -= self.done;
      }
      if (!moved) abort();
    }
    for (size_t i = 0; i < margin; ++i) {
      if (reinterpret_cast<uchar*>(shared)[bytes + i] != 0xff) abort();
    }
  }
  free(shared);
}

}  // namespace

namespace mem_flags {
enum { mem_device = 1, mem_threadgroup = 2 };
}
inline void threadgroup_barrier(int) { wait_at(group_barrier, thread_count); }
inline void simdgroup_barrier(int) { wait_at(simd_barriers[current / 32], 32); }

template <typename Value>
Value simd_shuffle_xor(Value value, int mask) {
  return exchange(value)(current % 32 ^ mask);
}
