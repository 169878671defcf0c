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

  // Makes the model's work. It goes to the device at once if the host is about to wait for the step before.
  void launch(const models::LanguageModel& model, bool at_once);
  // Queues what each request makes of its logits. That may depend on the step before, as a grammar's mask does.
  void choose();
  // Waits for it, and gives each request its results.
  void collect();
  // After an error in any of them: fails every request, and discards the state that it may have written.
  void abandon(const Error& error);

 private:
  std::vector<std::shared_ptr<Row>> rows_;
  std::vector<int> counts_, wanted_;
  std::shared_ptr<const ops::KvPlan> plan_;
  // The logits, or else the last hidden state.
  std::optional<mx::array> result_;
  std::vector<std::function<void()>> deliveries_;
  std::vector<mx::array> outputs_;
};

}  // namespace mi::engine
