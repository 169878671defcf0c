#include "engine/session_jobs.h"

#include "engine/thread.h"

namespace mi::engine {
namespace {

using cpu::kPage;

// A job that goes back and forth between the engine and the I/O thread, a page at a time.
template <class Self, class Result>
class Relay : public std::enable_shared_from_this<Self> {
 public:
  Relay(std::shared_ptr<Runner> runner, std::shared_ptr<Listener<Nothing, Result>> listener)
      : runner_(std::move(runner)), listener_(std::move(listener)) {}

  void on_engine(void (Self::*stage)()) {
    post(guarded([stage](Self& self) {
      if (self.runner_->disposed()) throw disposal();
      self.runner_->setup().plan->backend.activate();
      (self.*stage)();
    }));
  }

  void on_disk(void (Self::*stage)()) { post_io(Urgency::awaited, guarded(stage)); }

 protected:
  std::shared_ptr<Runner> runner_;
  std::shared_ptr<Listener<Nothing, Result>> listener_;

 private:
  std::function<void()> guarded(std::function<void(Self&)> stage) {
    return [self = this->shared_from_this(), stage] {
      try {
        if (self->listener_->cancelled()) throw cancellation();
        stage(*self);
      } catch (...) {
        self->close();
        self->listener_->failed(Error::current());
      }
    };
  }
};

std::shared_ptr<Session> fork_of(Runner& runner, const Session& session, int keep) {
  const auto fork = make_owned<Session>(session.fork(keep));
  runner.adopt(fork);
  return fork;
}

class Saving : public Relay<Saving, Nothing> {
 public:
  Saving(Relay relay, std::shared_ptr<Session> session, int keep, std::string path)
      : Relay(std::move(relay)), session_(std::move(session)), keep_(keep), path_(std::move(path)) {}

  void begin() {
    session_ = fork_of(*runner_, *session_, keep_);
    tokens_ = session_->tokens;
    cached_ = session_->held() && session_->cache->plan() == runner_->setup().plan ? session_->held() : 0;
    // Other machines hold the rest of such a cache, so the file gets the tokens alone.
    if (runner_->setup().plan->mirrored) cached_ = 0;
    on_disk(&Saving::open);
  }
  void close() { writer_.reset(); }

 private:
  void open() {
    writer_.emplace(path_, runner_->setup().identity, tokens_, cached_);
    on_engine(&Saving::take_page);
  }

  void take_page() {
    // If the cache has been given up for its memory meanwhile, the file ends early.
    if (next_ * kPage >= std::min(cached_, session_->held())) {
      session_.reset();
      return on_disk(&Saving::commit);
    }
    page_ = session_->cache->save_page(next_++);
    on_disk(&Saving::write_page);
  }

  void write_page() {
    writer_->append(std::exchange(page_, {}));
    on_engine(&Saving::take_page);
  }

  void commit() {
    writer_->commit();
    listener_->done({});
  }

  std::shared_ptr<Session> session_;
  int keep_, cached_ = 0, next_ = 0;
  std::string path_;
  std::vector<uint32_t> tokens_;
  std::optional<cache::SessionWriter> writer_;
  cache::SavedPage page_;
};

class Loading : public Relay<Loading, OpenedSession> {
 public:
  Loading(Relay relay, std::string path) : Relay(std::move(relay)), path_(std::move(path)) {}

  void open() {
    const RunnerSetup& setup = runner_->setup();
    const auto& tokens = reader_.emplace(path_, setup.identity).tokens();
    require_in_vocabulary(tokens, setup.identity.vocab_size);
    if (int(tokens.size()) > setup.context_length) {
      throw Error(Code::context_overflow, path_, " has ", tokens.size(), " tokens, but contextLength is ",
                  setup.context_length, ". Load the model with a larger one.");
    }
    session_ = make_owned<Session>(Session{tokens, cache::KvCache(setup.plan)});
    read_page();
  }
  void close() { reader_.reset(); }

 private:
  void read_page() {
    page_ = reader_->next(runner_->setup().plan->saved_bytes());
    on_engine(&Loading::place_page);
  }

  void place_page() {
    cache::KvCache& cache = *session_->cache;
    const int cached = reader_->cached();
    const auto needs = [&] { return cache.needs(cached - cache.length()); };
    if (page_ && cache.length() < cached && cache.plan()->budget->make_room(needs) && cache.load_page(*page_, cached)) {
      return on_disk(&Loading::read_page);
    }
    // If the pages ended early, a ring may lack its window, and the state is missing.
    cache.rewind(cache.length());
    runner_->adopt(session_);
    listener_->done({session_, int(session_->tokens.size())});
  }

  std::string path_;
  std::optional<cache::SessionReader> reader_;
  std::shared_ptr<Session> session_;
  std::optional<cache::SavedPage> page_;
};

}  // namespace

void fork_session(std::shared_ptr<Runner> runner, std::shared_ptr<Session> session, int keep,
                  std::shared_ptr<Listener<Nothing, std::shared_ptr<Session>>> listener) {
  post([=] {
    settle(*listener, [&] {
      if (runner->disposed()) throw disposal();
      return fork_of(*runner, *session, keep);
    });
  });
}

void save_session(std::shared_ptr<Runner> runner, std::shared_ptr<Session> session, int keep, std::string path,
                  std::shared_ptr<Listener<Nothing, Nothing>> listener) {
  std::make_shared<Saving>(Saving::Relay(runner, listener), session, keep, std::move(path))->on_engine(&Saving::begin);
}

void load_session(std::shared_ptr<Runner> runner, std::string path,
                  std::shared_ptr<Listener<Nothing, OpenedSession>> listener) {
  std::make_shared<Loading>(Loading::Relay(runner, listener), std::move(path))->on_disk(&Loading::open);
}

}  // namespace mi::engine
