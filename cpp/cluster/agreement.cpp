#include "cluster/agreement.h"

#include <cstring>

#include "base/error.h"
#include "ops/collective.h"
#include "ops/primitive.h"

namespace mi::cluster {
namespace {

// From the start, the middle and the end of a tensor.
constexpr size_t kSampleBytes = 256;

struct Identity {
  Digest config, weights;
  char engine[96];
};

template <class T>
std::vector<T> gather_values(std::span<const T> own) {
  mx::array words = ops::allocate({int(own.size_bytes() / sizeof(uint32_t))}, mx::uint32);
  std::memcpy(words.data<void>(), own.data(), own.size_bytes());
  words = ops::collective::gather(words);
  words.eval();
  std::vector<T> all(words.nbytes() / sizeof(T));
  std::memcpy(static_cast<void*>(all.data()), words.data<void>(), words.nbytes());
  return all;
}

Digest sample_tensors(const weights::StoredTensors& tensors) {
  Digest digest;
  for (const auto& [name, tensor] : tensors) {
    digest = digest.then(join(name, ' ', tensor.dtype_name, ' ', weights::describe(tensor.shape)));
    digest = tensor.sampled(digest, kSampleBytes);
  }
  return digest;
}

}  // namespace

std::vector<std::vector<size_t>> exchange_sizes(std::span<const size_t> own) {
  const std::vector<size_t> all = gather_values(own);
  std::vector<std::vector<size_t>> each;
  for (auto first = all.begin(); first != all.end(); first += own.size()) each.emplace_back(first, first + own.size());
  return each;
}

void require_alike(const Spec& spec, const Folder& folder, const weights::Loader& loader) {
  const ops::Backend& backend = loader.backend();
  Identity own{Digest().then(folder.read_text("config.json")), sample_tensors(loader.tensors()), {}};
  if (folder.has("kv_config.json")) own.config = own.config.then(folder.read_text("kv_config.json"));
  join("MLX ", mx::version(), " on the device ", backend.device_name(), " with the kernels ", backend.kernels_name())
      .copy(own.engine, sizeof own.engine - 1);
  const std::vector<Identity> all = gather_values<Identity>({&own, 1});
  const auto engine_of = [&](int rank) {
    return std::string(all[rank].engine, strnlen(all[rank].engine, sizeof own.engine));
  };
  for (int rank = 1; rank < spec.size(); ++rank) {
    if (all[rank].config != all[0].config || all[rank].weights != all[0].weights) {
      throw Error(
          Code::invalid_model, "The worker ", spec.names[rank], " has ",
          all[rank].weights != all[0].weights ? "other weights" : "another config",
          " than the first machine. Give every machine the same files: name a revision, or pull the model on each.");
    }
    if (engine_of(rank) != engine_of(0)) {
      throw Error(Code::unsupported, "The worker ", spec.names[rank], " runs ", engine_of(rank),
                  ", but the first machine runs ", engine_of(0),
                  ". Make them the same, with the option device or with MLX_INFERENCE_KERNELS.");
    }
  }
}

}  // namespace mi::cluster
