#include "base/error.h"
#include "models/dense.h"

namespace mi::models {
namespace {

class DenseEncoder : public Encoder {
 public:
  DenseEncoder(Decoder body, const Json& config, const EncoderTask& task)
      : body_(std::move(body)), pooling_(task.pooling.value_or(Pooling::last)), labels_(task.label_tokens) {
    if (std::ranges::any_of(body_.shape.cache.layers, &ops::KvShape::window))
      throw Error(Code::unsupported,
                  "config.json asks for windows, which are not supported in an embedder or a reranker of this type.");
    for (const uint32_t token : labels_) {
      if (token >= uint32_t(body_.shape.vocab_size))
        throw Error(Code::invalid_model, "The tokenizer does not fit these weights. Download the model again.");
    }
    if (!labels_.empty()) {
      head_ = body_.load_head();
    } else if (!task.pooling) {
      head_ = body_.loader.matrix("score", count_labels(config), body_.hidden, {.exact = true});
    }
    for (const char* unused : {"lm_head", "score"}) body_.loader.ignore(unused);
  }

  EncoderShape shape() const override {
    const int outputs = !labels_.empty() ? int(labels_.size()) : head_ ? head_->outputs() : body_.hidden;
    const ModelShape& sizes = body_.shape;
    return {sizes.vocab_size,  sizes.usual_positions ? sizes.usual_positions : sizes.max_positions,
            body_.layer_count, pooling_,
            outputs,           sizes.values_per_token};
  }

  mx::array embed(const TextBatch& batch) const override { return body_.embed(batch.tokens); }

  mx::array layer(int index, const mx::array& x, const TextBatch& batch) const override {
    layers::Pass pass(body_.backend, batch.texts);
    const layers::Layer& layer = body_.stack[index];
    return layer.finish(pass, needed_rows(index, x, batch), needed_rows(index, layer.mixer.mix(pass, x), batch));
  }

  mx::array finish(const mx::array& x) const override { return ops::normalise(body_.backend, x, body_.norm); }

  mx::array head(const mx::array& pooled) const override {
    if (labels_.empty()) return head_ ? ops::project(body_.backend, pooled, {{head_}})[0] : pooled;
    const mx::array rows = mx::astype(ops::embed(body_.backend, head_, ops::array_of(labels_)), mx::float32);
    return mx::sum(mx::expand_dims(pooled, 1) * rows, 2) * body_.style.logit_gain;
  }

 private:
  Decoder body_;
  Pooling pooling_;
  std::vector<uint32_t> labels_;
  std::shared_ptr<const ops::Matrix> head_;
};

}  // namespace

std::unique_ptr<Encoder> build_dense_encoder(const DenseFamily& family, const Json& config, const EncoderTask& task,
                                             weights::Loader& loader) {
  return std::make_unique<DenseEncoder>(load_dense(family, {config, loader}), config, task);
}

}  // namespace mi::models
