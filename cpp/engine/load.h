#pragma once

#include "cache/options.h"
#include "cluster/sharing.h"
#include "engine/runner.h"
#include "engine/weights_load.h"
#include "weights/streaming.h"

namespace mi::engine {

struct LoadSpec : WeightsSpec {
  // 0 picks the default.
  int context_length = 0;
  RunnerLimits limits = {};
  cache::CacheOptions cache = {};
  // A `max_bytes` of kDefaultBytes picks the default.
  PrefixOptions prefixes = {};
  // Caches on disk are used only by the release that wrote them.
  std::string release = "";
  weights::ExpertOptions experts = {};
  draft::DraftSpec draft = {};
  // The process has joined it.
  cluster::Spec cluster = {};

  static constexpr size_t kDefaultBytes = -1;
};

struct LoadedModel {
  std::shared_ptr<Runner> runner;
  std::string model_type, device;
  int context_length, vocab_size;
  size_t weight_bytes;
  // As in models::ModelShape.
  int canvas;
  std::vector<media::Kind> media;
  // In a cluster. `weight_bytes` is then this rank's.
  std::optional<cluster::Share> share;
};

struct Estimate {
  bool fits;
  // The cache is that of one sequence of `context_length`: the one asked for, or else the longest that fits.
  size_t weight_bytes, work_bytes, cache_bytes, bytes_per_token, limit_bytes;
  int context_length, max_context_length;
  std::optional<double> tokens_per_second = {};
  // Of the encoders of pictures and sound, which load on first use and so do not count towards `fits`.
  size_t encoder_bytes = 0;
};

using LoadListener = Listener<LoadProgress, LoadedModel>;

// Both are callable from any thread. An estimate reads no matrix, so its folder may be only described.
void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener);
void estimate_model(LoadSpec spec, std::shared_ptr<Listener<Nothing, Estimate>> listener);

}  // namespace mi::engine
