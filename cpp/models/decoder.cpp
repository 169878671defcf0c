#include "models/decoder.h"

#include "base/error.h"

namespace mi::models {
namespace {

mx::array add_features(const mx::array& x, std::span<const Insert> inserts, size_t level) {
  const auto has_level = [&](const Insert& insert) { return level < insert.features.size(); };
  if (std::ranges::none_of(inserts, has_level)) return x;
  return splice(x, inserts, [&](const Insert& insert, const mx::array& rows) {
    return has_level(insert) ? rows + insert.features[level] : rows;
  });
}

class DecoderModel : public LanguageModel {
 public:
  explicit DecoderModel(Decoder decoder) : decoder_(std::move(decoder)), last_writer_(decoder_.last_writer()) {}

  const ops::Backend& backend() const override { return decoder_.backend; }
  ModelShape shape() const override { return decoder_.shape; }
  mx::array embed(const mx::array& tokens) const override { return decoder_.embed(tokens); }

  const Decoder* decoder() const override { return &decoder_; }

  mx::array forward(mx::array x, const Batch& batch) const override {
    if (batch.observe) batch.observe("embedding", x);
    layers::Pass pass(backend(), batch.segments, batch.adapted);
    if (decoder_.condition) x = decoder_.condition(pass, batch, x);
    const std::vector<int> tapped = batch.taps ? batch.taps->layers : std::vector<int>();
    const bool needs_all = !tapped.empty() && size_t(tapped.back()) >= last_writer_;
    if (decoder_.make_extra) pass.extra = decoder_.make_extra(pass, batch, x);
    for (size_t i = 0; i < decoder_.stack.size(); ++i) {
      x = decoder_.run_layer(int(i), pass, x, i == last_writer_ && !needs_all ? &batch.wanted : nullptr);
      if (i < last_writer_ || needs_all) x = add_features(x, batch.inserts, i + 1);
      backend().end_layer(x);
      if (batch.observe) batch.observe(join("layer ", i), x);
      if (std::ranges::binary_search(tapped, int(i))) batch.taps->outputs.push_back(x);
    }
    return int(batch.wanted.size()) < x.shape(0) ? ops::take_rows(backend(), x, batch.wanted) : x;
  }

  mx::array logits(const mx::array& hidden) const override { return decoder_.logits(hidden); }

 private:
  Decoder decoder_;
  size_t last_writer_;
};

ops::Norm load_last_norm(weights::Loader& loader, const Decoder::Style& style, int hidden) {
  loader.find_prefixes("embed_tokens.weight");
  loader.ignore_towers();
  return style.layer_norms ? loader.layer_norm(style.last_norm, hidden, style.eps)
                           : loader.rms_norm(style.last_norm, hidden, style.eps);
}

}  // namespace

Decoder::Decoder(const Json& config, weights::Loader& from, Style how)
    : loader(from),
      backend(from.backend()),
      style(how),
      layer_count(config["num_hidden_layers"].size(layers::kMaxLayers)),
      hidden(config["hidden_size"].size(layers::kMaxWidth)),
      tied(config["tie_word_embeddings"].boolean_or(false)),
      shape{config["vocab_size"].size(layers::kMaxVocab), 0, {std::vector<ops::KvShape>(layer_count, {1, 0, 0})}, 0, 0},
      norm(load_last_norm(loader, style, hidden)),
      embeddings(
          loader.matrix("model.embed_tokens", shape.vocab_size, hidden, {.sensitive = tied, .share = double(tied)})) {
  const Json both_ways = config["use_bidirectional_attention"];
  if ((both_ways.is_string() ? both_ways.string() == "all" : both_ways.boolean_or(false)) ||
      !config["is_causal"].boolean_or(true))
    throw Error(Code::unsupported,
                "config.json asks for attention in both directions, which is not supported for this type.");
}

void Decoder::add_layers(const std::function<layers::Layer(const layers::Site&)>& make) {
  const auto mark = [&] {
    marks.push_back(
        {loader.transfers().size(), shape.cache.layers.size(), shape.cache.states.size(), loader.weight_bytes()});
  };
  mark();
  for (int i = 0; i < layer_count; ++i) {
    const weights::Tally before = loader.tally();
    const layers::Mixer& mixer =
        stack.emplace_back(make({loader, shape.cache, i, hidden, style.eps, style.layer_norms})).mixer;
    shape.work_per_token += loader.tally().products - before.products;
    shape.work_per_position += mixer.work_per_position;
    // The matrices' outputs, the stream, and the queries and results of the mixing.
    const double mixing = std::max(mixer.work_per_position, 2.0 * mixer.output.weight->inputs());
    shape.values_per_token =
        std::max(shape.values_per_token, size_t(loader.tally().outputs - before.outputs + 2 * hidden + mixing));
    mark();
  }
  if (!shape.work_per_position)
    throw Error(Code::unsupported, "config.json has no layer of attention, and at least one is needed.");
}

std::shared_ptr<const ops::Rope> Decoder::use(layers::RopeSetup setup) {
  shape.max_positions = std::max(shape.max_positions, setup.max_positions);
  shape.usual_positions = std::max(shape.usual_positions, setup.usual_positions);
  return setup.rope;
}

std::shared_ptr<const ops::Matrix> Decoder::load_head() const {
  if (!tied)
    return loader.matrix("lm_head", shape.vocab_size, hidden, {.sensitive = true, .fed_by = {style.last_norm}});
  loader.ignore("lm_head");
  return embeddings;
}

std::unique_ptr<LanguageModel> Decoder::finish() {
  head = load_head();
  shape.idle_bytes = size_t(loader.tally().idle_bytes);
  return std::make_unique<DecoderModel>(std::move(*this));
}

mx::array Decoder::embed(const mx::array& tokens) const {
  return ops::times(ops::embed(backend, embeddings, tokens), style.embedding_gain);
}

mx::array Decoder::run_layer(int index, layers::Pass& pass, mx::array x, const std::vector<uint32_t>* kept) const {
  mx::array mixed = stack[index].mixer.mix(pass, x);
  if (kept && int(kept->size()) < x.shape(0)) {
    x = ops::take_rows(backend, x, *kept);
    mixed = ops::take_rows(backend, mixed, *kept);
    pass.narrow(*kept);
  }
  return stack[index].finish(pass, x, mixed);
}

mx::array Decoder::logits(const mx::array& rows) const {
  return logits_of(ops::norm_project(backend, rows, norm, {{head}})[0]);
}

mx::array Decoder::logits_of(const mx::array& product) const {
  const mx::array logits = ops::times(mx::astype(product, mx::float32), style.logit_gain);
  return style.logit_cap ? ops::activate(backend, {ops::Curve::soft_cap, style.logit_cap}, logits) : logits;
}

int Decoder::last_writer() const {
  int last = layer_count - 1;
  while (last > 0 && !stack[last].mixer.writes) --last;
  return last;
}

std::vector<bool> layers_of_type(const Json& config, const std::string& special,
                                 const std::function<bool(int)>& by_default) {
  std::vector<bool> marks(config["num_hidden_layers"].size(layers::kMaxLayers));
  const Json types = config["layer_types"];
  for (size_t i = 0; i < marks.size(); ++i) {
    const std::string type =
        types.is_null() ? by_default(int(i)) ? special : "full_attention" : types.list(marks.size())[i].string();
    marks[i] = type == special;
    if (marks[i] || type == "full_attention") continue;
    throw Error(Code::unsupported, "config.json has a layer of the type \"", type, "\". Only full_attention and ",
                special, " are supported in this model.");
  }
  return marks;
}

}  // namespace mi::models
