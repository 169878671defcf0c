#pragma once

// A saved session, version 1. Numbers are little-endian.
//
//   "MLXISESS", the version (4 bytes), the size of the header (4 bytes)
//   the header, in JSON: modelType, vocabSize, tokens, cached, fingerprint
//   the tokens (4 bytes each), and the FNV-1a hash of everything so far (8 bytes)
//   pages of the cache, until the file ends: a size (8 bytes), a Digest, and that many bytes
//
// The tokens are the session. The pages only save time, and are read only by a model with the same fingerprint, so a
// release may change their form and keep the version.

#include "base/digest.h"
#include "base/file.h"
#include "cache/kv_cache.h"

namespace mi::cache {

struct ModelIdentity {
  std::string model_type;
  int vocab_size;
  // Of all that decides the bytes of a cache.
  Digest fingerprint;
};

class SessionWriter {
 public:
  SessionWriter(const std::string& path, const ModelIdentity& model, const std::vector<uint32_t>& tokens, int cached);

  void append(const SavedPage& page);
  void commit() { file_.commit(); }

 private:
  NewFile file_;
  Digest digest_;
};

class SessionReader {
 public:
  // Throws unless the tokens are whole, and are those of such a model.
  SessionReader(const std::string& path, const ModelIdentity& model);

  const std::vector<uint32_t>& tokens() const { return tokens_; }
  // How many of them the pages are said to hold.
  int cached() const { return cached_; }
  // Nothing at the end, or at a page that is damaged or larger than `max_bytes`.
  std::optional<SavedPage> next(size_t max_bytes);

 private:
  File file_;
  std::vector<uint32_t> tokens_;
  int cached_ = 0;
  size_t at_ = 0;
  Digest digest_;
};

}  // namespace mi::cache
