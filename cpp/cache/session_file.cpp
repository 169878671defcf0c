#include "cache/session_file.h"

#include <cstring>

#include "base/error.h"
#include "base/json.h"

namespace mi::cache {
namespace {

constexpr uint32_t kVersion = 1, kMaxHeaderBytes = 1 << 16;
constexpr int kMaxTokens = 1 << 24;

struct Opening {
  char mark[8] = {'M', 'L', 'X', 'I', 'S', 'E', 'S', 'S'};
  uint32_t version = kVersion, header_bytes = 0;
};

struct PageHeader {
  uint64_t size;
  Digest digest;
};

uint64_t fnv1a(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

}  // namespace

SessionWriter::SessionWriter(const std::string& path, const ModelIdentity& model, const std::vector<uint32_t>& tokens,
                             int cached)
    : file_(path, NewFile::Access::owner) {
  const std::string header =
      join(R"({"modelType":)", json_quote(model.model_type), R"(,"vocabSize":)", model.vocab_size, R"(,"tokens":)",
           tokens.size(), R"(,"cached":)", cached, R"(,"fingerprint":")", model.fingerprint.hex(), R"("})");
  const Opening opening{.header_bytes = uint32_t(header.size())};
  std::string start = std::string(reinterpret_cast<const char*>(&opening), sizeof opening) + header;
  if (!tokens.empty()) start.append(reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(uint32_t));
  const uint64_t hash = fnv1a(start);
  file_.write(start.data(), start.size());
  file_.write(&hash, sizeof hash);
  digest_ = model.fingerprint.then(start);
}

void SessionWriter::append(const SavedPage& page) {
  const PageHeader header{page.size, digest_ = digest_.then(page.block.data(), page.size)};
  file_.write(&header, sizeof header);
  file_.write(page.block.data(), page.size);
}

SessionReader::SessionReader(const std::string& path, const ModelIdentity& model) : file_(path) {
  Opening opening{{}};
  if (file_.size() >= sizeof opening) file_.read(0, sizeof opening, &opening);
  if (std::memcmp(opening.mark, Opening().mark, sizeof opening.mark) != 0) {
    throw Error(Code::invalid_argument, path, " is not a saved session. Name a file that Session.save wrote.");
  }
  if (opening.version != kVersion) {
    throw Error(Code::unsupported, path, " is a session of version ", opening.version,
                ", and this release reads version ", kVersion, ". Update mlx-inference.");
  }
  const Error damaged(Code::io_failed, path,
                      " is damaged or cut short, and its tokens cannot be read. Use another copy of it.");
  const size_t tokens_at = sizeof opening + opening.header_bytes;
  if (opening.header_bytes > kMaxHeaderBytes || tokens_at > file_.size()) throw damaged;
  Json header;
  size_t count;
  try {
    header = Json::parse(file_.read_text(sizeof opening, opening.header_bytes), path);
    count = header["tokens"].integer(0, kMaxTokens);
  } catch (const Error&) {
    throw damaged;
  }
  uint64_t hash;
  at_ = tokens_at + count * sizeof(uint32_t) + sizeof hash;
  if (at_ > file_.size()) throw damaged;
  const std::string start = file_.read_text(0, at_ - sizeof hash);
  file_.read(start.size(), sizeof hash, &hash);
  if (hash != fnv1a(start)) throw damaged;

  if (header["modelType"].string() != model.model_type || header["vocabSize"].number() != model.vocab_size) {
    throw Error(Code::invalid_argument, path, " was saved from a ", header["modelType"].string(),
                " model with a vocabulary of ", header["vocabSize"].number(), ", but this is a ", model.model_type,
                " model with one of ", model.vocab_size, ". Load it with the model that saved it.");
  }
  tokens_.resize(count);
  if (count) std::memcpy(tokens_.data(), start.data() + tokens_at, count * sizeof(uint32_t));
  if (header["fingerprint"].string() == model.fingerprint.hex()) cached_ = int(header["cached"].integer(0, count));
  digest_ = model.fingerprint.then(start);
}

std::optional<SavedPage> SessionReader::next(size_t max_bytes) {
  PageHeader header;
  if (!cached_ || at_ + sizeof header > file_.size()) return std::nullopt;
  file_.read(at_, sizeof header, &header);
  at_ += sizeof header;
  if (header.size == 0 || header.size > std::min(max_bytes, file_.size() - at_)) return std::nullopt;
  SavedPage page{Block(header.size), header.size};
  file_.read(std::exchange(at_, at_ + page.size), page.size, page.block.data());
  digest_ = digest_.then(page.block.data(), page.size);
  return digest_ == header.digest ? std::optional(std::move(page)) : std::nullopt;
}

}  // namespace mi::cache
