#pragma once

#include <memory>
#include <vector>

#include "engine/request.h"

namespace mi::engine {

// One pass of the model over a ragged batch.
class Step {
 public:
  // Gives a request `count` tokens of the batch. If its cache cannot grow, that request alone fails.
  void add(std::shared_ptr<Request> request, int count);
  bool empty() const { return rows_.empty(); }

  // Queues the work on the device.
  void launch(const models::LanguageModel& model);
  // Waits for it, and gives each request its results.
  void collect();
  // After an error in either: fails every request, and discards the state that it may have written.
  void abandon(const Error& error);

 private:
  struct Row {
    std::shared_ptr<Request> request;
    ops::Segment segment;
    std::function<void()> deliver;
  };

  std::vector<Row> rows_;
  std::vector<mx::array> outputs_;
};

}  // namespace mi::engine
