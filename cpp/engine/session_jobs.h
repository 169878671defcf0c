#pragma once

// All are callable from any thread. A fork and a file get the session's first `keep` tokens.

#include "engine/runner.h"
#include "engine/session.h"

namespace mi::engine {

struct OpenedSession {
  std::shared_ptr<Session> session;
  int length;
};

void fork_session(std::shared_ptr<Runner> runner, std::shared_ptr<Session> session, int keep,
                  std::shared_ptr<Listener<Nothing, std::shared_ptr<Session>>> listener);

void save_session(std::shared_ptr<Runner> runner, std::shared_ptr<Session> session, int keep, std::string path,
                  std::shared_ptr<Listener<Nothing, Nothing>> listener);

void load_session(std::shared_ptr<Runner> runner, std::string path,
                  std::shared_ptr<Listener<Nothing, OpenedSession>> listener);

}  // namespace mi::engine
