#include "engine/scheduler.h"

#include <atomic>
#include <thread>

#include "check.h"
#include "cpu/pool.h"

namespace mi::test::scheduler_test {

using engine::Demand;

int as_is(int tokens) { return tokens; }

TEST("scheduler: replies go first, and a short prompt does not wait for a long one") {
  const std::vector<Demand> rows{{900, false, 1}, {1, true, 1}, {10, false, 1}, {0, true, 1}};
  CHECK(engine::plan_step(rows, {512, 1e9}, as_is) == (std::vector{501, 1, 10, 0}));
  CHECK(engine::plan_step(rows, {512, 101}, as_is) == (std::vector{90, 1, 10, 0}));
  CHECK(engine::plan_step(rows, {512, 101}, [](int tokens) { return tokens / 16 * 16; }) ==
        (std::vector{80, 1, 10, 0}));
}

TEST("scheduler: rows that share no step take turns with each other and with the rest") {
  std::vector<std::vector<int>> steps;
  for (size_t turn = 0; turn < 4; ++turn) {
    std::vector<Demand> rows{{8, true, 1, true}, {5, false, 1}, {0, true, 1, true}, {8, true, 1, true}, {1, true, 1}};
    engine::take_turns(rows, turn);
    steps.push_back(engine::plan_step(rows, {512, 1e9}, as_is));
  }
  CHECK(steps == (std::vector<std::vector<int>>{{8, 0, 0, 0, 0}, {0, 0, 0, 8, 0}, {0, 5, 0, 0, 1}, {8, 0, 0, 0, 0}}));
}

TEST("scheduler: every ready row advances, within the budget but for its one token") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<Demand> rows(random() % 10);
    for (Demand& row : rows) {
      row.decoding = random() % 2;
      row.tokens = int(random() % (row.decoding ? 2 : 700));
      row.work = double(1 + random() % 20);
    }
    const engine::Budget budget{int(1 + random() % 300), double(random() % 3000)};
    const auto granted = engine::plan_step(rows, budget, as_is);
    double tokens = 0, work = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      CHECK(granted[i] <= rows[i].tokens && (granted[i] > 0) == (rows[i].tokens > 0), "round ", round);
      if (granted[i] == 0) continue;
      tokens += granted[i] - 1;
      work += (granted[i] - 1) * rows[i].work;
    }
    CHECK(tokens <= budget.tokens && work <= budget.work, "round ", round);
  }
}

TEST("scheduler: the pace follows the device, and survives one stall") {
  engine::Pacer pacer(100);
  pacer.record(50, 0.05);
  CHECK(pacer.work() == 500);
  pacer.record(1, 0.01);
  CHECK(pacer.work() == 500);
  pacer.record(500, 80);
  CHECK(pacer.work() == 250);
  pacer.record(250, 0.625);
  CHECK(pacer.work() == 200);
}

TEST("pool: each job runs once, as the thread count changes and the threads sleep") {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::atomic<int>> runs(random() % 40);
    cpu::parallel_for(int(1 + random() % 6), int(runs.size()), [&](int job) { ++runs[job]; });
    for (const auto& count : runs) CHECK(count == 1, "round ", round);
    if (round % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (round % 1000 == 0) cpu::stop_pool();
  }
}

TEST("pool: a job's exception reaches the caller, after the other jobs") {
  std::atomic<int> finished = 0;
  const auto body = [&](int job) {
    if (job == 7) throw Error(Code::io_failed, "job seven");
    ++finished;
  };
  CHECK(error_of(Code::io_failed, [&] { cpu::parallel_for(3, 20, body); }) == "job seven");
  CHECK(finished == 19);
  cpu::parallel_for(3, 7, body);
  CHECK(finished == 26);
}

TEST("reuse: takes the longest prefix on offer, and waits only for a longer one that is coming") {
  std::mt19937 random(5);
  for (int round = 0; round < 5000; ++round) {
    std::vector<engine::Holder> holders(random() % 5);
    for (auto& [common, reach, held, computing] : holders) {
      common = random() % 100;
      held = random() % 100;
      reach = random() % (std::min(common, held) + 1);
      computing = random() % 3 == 0;
    }
    const int has = random() % 50;
    const engine::Reuse reuse = engine::plan_reuse(holders, has);
    bool worth_waiting = false;
    for (const auto [common, reach, held, computing] : holders) {
      CHECK(reach <= reuse.length);
      worth_waiting |= computing && held < common && common >= reuse.length + 16;
    }
    CHECK(reuse.wait == worth_waiting);
    if (reuse.holder < 0) {
      CHECK(reuse.length == has);
      continue;
    }
    const engine::Holder& chosen = holders[reuse.holder];
    CHECK(reuse.length > has && reuse.length == chosen.reach);
  }
}

TEST("reuse: snapshots follow the first message, the last two, the fork and the end") {
  const std::vector<uint32_t> tokens{1, 9, 1, 1, 9, 1, 8, 1, 9, 1, 9, 1}, ends{8, 9};
  CHECK(engine::plan_snapshots(tokens, ends, {-1, 0, 4, false}) == (std::vector{2, 9, 11, 4, 12}));
  CHECK(engine::plan_snapshots(tokens, ends, {0, 9, 9, false}) == (std::vector{11, 12}));
  CHECK(engine::plan_snapshots(tokens, {}, {0, 12, 12, false}).empty());
}

}  // namespace mi::test::scheduler_test
