#pragma once

#include <memory>
#include <vector>

#include "engine/row.h"

namespace mi::engine {

// One pass of the model over a ragged batch. Its rows' caches have one plan.
class Step {
 public:
  // Gives a row `count` tokens of the batch, for which its cache has room.
  void add(std::shared_ptr<Row> row, int count);
  bool empty() const { return rows_.empty(); }
  const std::vector<std::shared_ptr<Row>>& rows() const { return rows_; }

  // Queues the work on the device.
  void launch(const models::LanguageModel& model);
  // Waits for it, and gives each request its results.
  void collect();
  // After an error in either: fails every request, and discards the state that it may have written.
  void abandon(const Error& error);

 private:
  std::vector<std::shared_ptr<Row>> rows_;
  std::vector<int> counts_;
  std::vector<std::function<void()>> deliveries_;
  std::vector<mx::array> outputs_;
};

}  // namespace mi::engine
