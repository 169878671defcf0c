#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace mi::ops {

// All that has been done to one model's caches, in order, so that other machines can do the same to theirs.
class Journal {
 public:
  enum class Op : uint32_t { open, copy, close, reserve, extend, rewind, take_back, shed };
  // Of an entry: the operation, the cache's id, and two arguments.
  static constexpr size_t kWords = 4;

  // A cache's name in the journal. Copying or destroying it is an entry. Without a journal it does nothing.
  class Name {
   public:
    Name(std::shared_ptr<Journal> journal, bool wide) : journal_(std::move(journal)) {
      if (journal_) id_ = journal_->add(Op::open, wide);
    }
    Name(const Name& other) : journal_(other.journal_) {
      if (journal_) id_ = journal_->add(Op::copy, other.id_);
    }
    Name(Name&&) noexcept = default;
    Name& operator=(Name other) noexcept {
      std::swap(journal_, other.journal_);
      std::swap(id_, other.id_);
      return *this;
    }
    ~Name() { note(Op::close); }

    void note(Op op, int first = 0, int second = 0) const {
      if (journal_) journal_->note(op, id_, uint32_t(first), uint32_t(second));
    }

   private:
    std::shared_ptr<Journal> journal_;
    uint32_t id_ = 0;
  };

  // The entries since the last call.
  std::vector<uint32_t> take();

 private:
  uint32_t add(Op op, uint32_t argument);
  void note(Op op, uint32_t id, uint32_t first, uint32_t second);

  // A saved session's cache is opened on the thread that reads it.
  std::mutex mutex_;
  std::vector<uint32_t> words_;
  uint32_t last_id_ = 0;
};

}  // namespace mi::ops
