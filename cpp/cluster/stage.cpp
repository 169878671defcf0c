#include "cluster/stage.h"

#include "base/error.h"
#include "layers/partial_sums.h"
#include "ops/collective.h"

namespace mi::cluster {
namespace {

namespace collective = ops::collective;

// A plan's length and its first words go together. That is all of it for a step of eight replies.
constexpr int kFrameWords = 128;

Words words_of(mx::array values) {
  values.eval();
  return {values.data<uint32_t>(), values.data<uint32_t>() + values.size()};
}

class ClusterModel : public models::LanguageModel {
 public:
  ClusterModel(std::shared_ptr<Stage> stage, std::shared_ptr<ops::Journal> journal)
      : stage_(std::move(stage)), journal_(std::move(journal)), decoder_(stage_->decoder()) {}

  const ops::Backend& backend() const override { return decoder_.backend; }
  models::ModelShape shape() const override { return decoder_.shape; }
  mx::array embed(const mx::array& tokens) const override { return decoder_.embed(tokens); }
  mx::array forward(mx::array x, const models::Batch& batch) const override {
    return stage_->lead(std::move(x), batch, *journal_);
  }
  mx::array logits(const mx::array& hidden) const override { return decoder_.logits(hidden); }

 private:
  std::shared_ptr<Stage> stage_;
  std::shared_ptr<ops::Journal> journal_;
  const models::Decoder& decoder_;
};

}  // namespace

Stage::Stage(const Spec& spec, models::Decoder decoder, Range layers)
    : spec_(spec), decoder_(std::move(decoder)), layers_(layers), last_writer_(decoder_.last_writer()) {
  for (int i = 0; i < decoder_.layer_count; ++i) {
    if (!layers_.has(i)) decoder_.stack[i] = {};
  }
}

// Rank 0's values, on every rank. The others give zeros. NCCL has sums but no sends, so only a pipeline uses those.
mx::array Stage::spread(const mx::array& values) const {
  if (!spec_.pipeline) return collective::sum(values);
  const mx::array own = spec_.rank ? collective::receive_from_previous(values.shape(), values.dtype()) : values;
  return spec_.rank + 1 < spec_.size() ? collective::send_to_next(own) : own;
}

Words Stage::spread(Words plan) const {
  plan.insert(plan.begin(), uint32_t(plan.size()));
  plan.resize(std::max<size_t>(plan.size(), kFrameWords));
  Words all = words_of(spread(ops::array_of(std::span(plan).first(kFrameWords))));
  const size_t length = all[0];
  if (length > kMaxPlanWords) throw Error(Code::cluster_failed, "The plan of a step is too long.");
  if (length >= kFrameWords) {
    plan.resize(1 + length);
    const Words more = words_of(spread(ops::array_of(std::span(plan).subspan(kFrameWords))));
    all.insert(all.end(), more.begin(), more.end());
  }
  return {all.begin() + 1, all.begin() + 1 + length};
}

mx::array Stage::run(mx::array x, const models::Batch& batch) const {
  const ops::Backend& backend = decoder_.backend;
  layers::Pass pass(backend, batch.segments, {});
  layers::PartialSums sums;
  if (!spec_.pipeline) pass.sums = &sums;
  if (decoder_.make_extra)
    pass.extra =
        decoder_.make_extra(pass, batch, layers_.first ? mx::astype(decoder_.embed(*batch.tokens), x.dtype()) : x);
  for (int i = layers_.first; i < layers_.end; ++i) {
    x = decoder_.run_layer(i, pass, x, i == last_writer_ ? &batch.wanted : nullptr);
    backend.end_layer(x);
    if (batch.observe) batch.observe(join("layer ", i), x);
  }
  return spec_.pipeline ? collective::send_to_next(x) : x;
}

mx::array Stage::lead(mx::array x, const models::Batch& batch, ops::Journal& journal) {
  if (broken_) throw Error(Code::cluster_failed, "An earlier step failed.");
  try {
    ++half_steps_;
    spread(write_plan(journal.take(), batch, decoder_.make_extra != nullptr));
    const mx::Dtype dtype = x.dtype();
    x = run(spec_.pipeline ? x : spread(x), batch);
    x.eval();
    if (spec_.pipeline) x = collective::receive_from_previous({int(batch.wanted.size()), decoder_.hidden}, dtype);
    x.eval();
    ++half_steps_;
    return x;
  } catch (...) {
    broken_ = true;
    throw Error(Code::cluster_failed, Error::current().what());
  }
}

void Stage::rest() {
  if (!broken_) spread(Words());
}

bool Stage::follow(const std::shared_ptr<const ops::KvPlan>& plan) {
  const Words words = spread(Words());
  if (words.empty()) return false;
  if (!mirror_) mirror_.emplace(plan, decoder_.shape.vocab_size);
  const models::Batch batch = mirror_->read_plan(words);
  if (decoder_.make_extra && !batch.tokens) throw Error(Code::cluster_failed, "The plan of a step has no tokens.");
  mx::Shape shape{0, decoder_.hidden};
  for (const ops::Segment& segment : batch.segments) shape[0] += segment.count;
  const mx::Dtype dtype = batch.segments[0].store->plan()->backend.dtype;
  run(spec_.pipeline ? collective::receive_from_previous(shape, dtype) : spread(mx::zeros(shape, dtype)), batch).eval();
  return true;
}

std::unique_ptr<models::LanguageModel> model_of(std::shared_ptr<Stage> stage, std::shared_ptr<ops::Journal> journal) {
  return std::make_unique<ClusterModel>(std::move(stage), std::move(journal));
}

}  // namespace mi::cluster
