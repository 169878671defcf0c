#include "layers/latent_attention.h"

#include <cmath>

#include "base/error.h"
#include "ops/mixture.h"

namespace mi::layers {
namespace {

// The inner norms do not take the config's.
constexpr float kEps = 1e-6f;

class LatentAttention {
 public:
  LatentAttention(const Site& site, const Input& input, const LatentConfig& c)
      : config_(c),
        heads_(site.loader.shard().cut(c.heads, "heads of attention")),
        layer_(site.index),
        norm_(input.norm),
        path_(site.path("self_attn.")),
        latent_norm_(site.loader.rms_norm(path_ + "kv_a_layernorm", c.rank, kEps)) {
    weights::Loader& loader = site.loader;
    const weights::Cut width = heads_.times(c.plain_dim + c.rope_dim);
    first_ = loader.linears(path_ + "kv_a_proj_with_mqa", {{"", c.rank, {}, true}, {"", c.rope_dim, {}, true}},
                            site.hidden, c.bias, input.usage);
    if (c.query_rank) {
      first_.push_back(loader.linear(path_ + "q_a_proj", c.query_rank, site.hidden, c.bias, input.usage));
      query_norm_ = loader.rms_norm(path_ + "q_a_layernorm", c.query_rank, kEps);
      second_ = {
          loader.linear_part(path_ + "q_b_proj", width, c.query_rank, false, {.fed_by = {path_ + "q_a_layernorm"}})};
    } else {
      first_.push_back(loader.linear_part(path_ + "q_proj", width, site.hidden, false, input.usage));
    }
    load_heads(loader);
    if (c.index_heads) load_indexer(site, input);
  }

  const weights::Cut& heads() const { return heads_; }

  mx::array operator()(Pass& pass, const mx::array& x) const {
    const auto first = pass.project(x, norm_, first_);
    const auto second = query_norm_ ? pass.project(first[2], query_norm_, second_) : std::vector{first[2]};
    if (index_norm_) {
      pass.selection = pass.attention->select(index_layer_, second[1], pass.normalise(first[3], index_norm_), first[4],
                                              *config_.rope, config_.seen);
    }
    // The rotated values come first, in both.
    const mx::array keys = mx::concatenate({first[1], pass.normalise(first[0], latent_norm_)}, 1);
    const auto by_head = [&](const mx::array& values) { return mx::unflatten(values, 1, {heads_.size(), -1}); };
    const mx::array rotated = mx::split(by_head(second[0]), mx::Shape{config_.plain_dim}, 2)[1];
    const mx::array queries =
        mx::concatenate({rotated, by_head(ops::project_heads(pass.backend, second[0], to_latent_))}, 2);
    const mx::array mixed =
        (*pass.attention)(layer_, mx::flatten(queries, 1, 2), {keys, keys}, {config_.scale, config_.rope.get()},
                          config_.seen ? &*pass.selection : nullptr);
    return ops::project_heads(pass.backend, mixed, to_values_, config_.rope_dim);
  }

 private:
  // mlx-lm stores the two apart, and transformers as the one matrix that makes each head's keys and values.
  void load_heads(weights::Loader& loader) {
    const LatentConfig& c = config_;
    const auto place = [&](const char* name, const weights::StoredMatrix& stack) {
      return loader.stack(path_ + name, stack, heads_.size(), {.sensitive = true});
    };
    const auto own = [&](const char* name, const mx::Shape& rows, int inputs) {
      const weights::StoredMatrix all = loader.stored(path_ + name, rows, inputs);
      return loader.part_of(path_ + name, all, heads_.times(all.outputs / c.heads), inputs);
    };
    if (loader.has_matrix(path_ + "embed_q")) {
      to_latent_ = place("embed_q", own("embed_q", {c.heads, c.rank}, c.plain_dim));
      to_values_ = place("unembed_out", own("unembed_out", {c.heads, c.value_dim}, c.rank));
      return;
    }
    const int head = c.plain_dim + c.value_dim;
    const weights::StoredMatrix both = own("kv_b_proj", {c.heads * head}, c.rank);
    const auto part = [&](int first, int size) {
      return both.pick(heads_.size() * size, weights::rows_in_runs(first, size, head));
    };
    to_latent_ = place("embed_q", part(0, c.plain_dim).transposed(*loader.backend().host.kernels, c.plain_dim));
    to_values_ = place("unembed_out", part(c.plain_dim, c.value_dim));
  }

  void load_indexer(const Site& site, const Input& input) {
    const LatentConfig& c = config_;
    const std::string path = path_ + "indexer.";
    first_.push_back(site.loader.linear(path + "wk", c.index_dim, site.hidden, false, {true, input.usage.fed_by}));
    first_.push_back(site.loader.linear(path + "weights_proj", c.index_heads, site.hidden, false, {.exact = true}));
    second_.push_back(site.loader.linear(path + "wq_b", c.index_heads * c.index_dim, c.query_rank, false));
    index_norm_ = site.loader.layer_norm(path + "k_norm", c.index_dim, kEps);
    index_layer_ = int(site.cache.layers.size());
    site.cache.layers.push_back({.layers = 1, .heads = 1, .dim = c.index_dim, .exact = true});
  }

  LatentConfig config_;
  // Those of this rank. Every rank has all of the latent vectors, and of the indexer.
  weights::Cut heads_;
  int layer_, index_layer_ = 0;
  std::optional<ops::Norm> norm_, query_norm_, index_norm_;
  std::string path_;
  ops::Norm latent_norm_;
  // Of the stream: the latent vector, the shared keys, the queries or their latent vector, and the indexer's keys and
  // weights. Of that latent vector: the queries, and the indexer's.
  std::vector<ops::Linear> first_, second_;
  ops::Stack to_latent_{}, to_values_{};
};

}  // namespace

LatentConfig LatentConfig::parse(const Json& config) {
  const auto size = [&](const char* key) { return config[key].size(cpu::kMaxHeadDim); };
  LatentConfig c{config["num_attention_heads"].size(kMaxHeads),
                 config["q_lora_rank"].size_or(0, kMaxWidth),
                 size("kv_lora_rank"),
                 size("qk_nope_head_dim"),
                 size("qk_rope_head_dim"),
                 size("v_head_dim"),
                 config["attention_bias"].boolean_or(false),
                 0};
  if (c.rope_dim % 2 || c.rank + c.rope_dim > cpu::kMaxHeadDim) {
    throw Error(Code::unsupported, "config.json has a kv_lora_rank of ", c.rank, " and a qk_rope_head_dim of ",
                c.rope_dim, ". The second must be even, and their sum at most ", cpu::kMaxHeadDim, ".");
  }
  c.scale = 1 / std::sqrt(float(c.plain_dim + c.rope_dim));
  return c;
}

Mixer latent_attention(const Site& site, const Input& input, const LatentConfig& c) {
  const int dim = c.rank + c.rope_dim;
  site.cache.layers[site.index] = {1, 1, dim};
  const LatentAttention attention(site, input, c);
  const weights::Cut& heads = attention.heads();
  Mixer mixer{attention,
              site.loader.linear_part(site.path("self_attn.o_proj"), site.hidden, heads.times(c.value_dim), c.bias),
              2.0 * heads.size() * dim + c.index_heads * c.index_dim};
  if (c.seen && !c.index_heads) mixer.reads_layer = site.index - 1;
  return mixer;
}

}  // namespace mi::layers
