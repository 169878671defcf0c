#include "draft/plan.h"

#include "base/error.h"
#include "draft/ngram.h"
#include "draft/second_model.h"
#include "models/registry.h"

namespace mi::draft {
namespace {

using HeadBuilder = std::function<std::unique_ptr<Head>(const HeadOrder&)>;

struct Source {
  Json config;
  weights::StoredTensors tensors;
  // Empty for a second model.
  HeadBuilder build;
};

void require_family(const Target& target, const std::string& drafter, std::string_view family) {
  const std::string type = target.config["model_type"].string();
  if (type.starts_with(family)) return;
  throw Error(Code::invalid_model, "A drafter of the type ", drafter, " serves ", family, " models, but this is a ",
              type, " model. Use a drafter that was made for it.");
}

// transformers' layout stores the gains of Qwen's norms less one. mlx-vlm adds the one as it splits the head off.
HeadBuilder qwen_mtp(const std::string& prefix, bool offset_gains) {
  return [=](const HeadOrder& order) {
    if (offset_gains) order.loader.offset_gains();
    return build_qwen3_5_mtp(order, prefix);
  };
}

HeadBuilder glm_mtp(const std::string& prefix) {
  return [prefix](const HeadOrder& order) { return build_glm_mtp(order, prefix); };
}

Source own_head(const Target& target, int layer_count) {
  const std::string type = target.config["model_type"].string();
  const bool qwen = type.starts_with("qwen3_5");
  if (!qwen && type != "glm_moe_dsa") {
    throw Error(Code::unsupported, "draft: \"mtp\" needs a model of the type qwen3_5 or glm_moe_dsa, but this is a ",
                type, " model. Pass draft: \"ngram\", or { source } with a drafter.");
  }
  const std::string prefix = qwen ? "mtp." : join("model.layers.", layer_count, '.');
  Source source{target.config, target.loader.tensors(),
                qwen ? qwen_mtp(prefix, target.loader.offsets_gains()) : glm_mtp(prefix)};
  std::erase_if(source.tensors, [&](const auto& entry) { return !entry.first.starts_with(prefix); });
  if (!source.tensors.empty()) return source;
  throw Error(Code::invalid_model, target.folder.path(), " has no head for multi-token prediction: converters often ",
              "leave it out. Pass draft: { source } with the folder that holds it, or draft: \"ngram\".");
}

Source open_source(const Folder& folder, const Target& target) {
  Source source{weights::read_config(folder), weights::open_shards(folder), {}};
  const std::string type = source.config["model_type"].string_or("");
  if (type == "qwen3_5_mtp") {
    require_family(target, type, "qwen3_5");
    const bool unconverted = source.tensors.contains("mtp.fc.weight");
    source.build = qwen_mtp(unconverted ? "mtp." : "", unconverted);
  } else if (type == "glm_moe_dsa_mtp") {
    require_family(target, type, "glm_moe_dsa");
    source.build = glm_mtp("mtp.");
  } else if (type.starts_with("gemma4") && type.ends_with("_assistant")) {
    require_family(target, type, "gemma4");
    source.build = build_gemma4_assistant;
  } else {
    for (const char* mark : {"dflash_config", "target_layer_ids", "speculators_model_type"}) {
      if (source.config.has(mark)) source.build = build_block_drafter;
    }
  }
  return source;
}

// One that is quantized already stays as it is. A trellis is too slow for a drafter.
weights::Precision precision_of(const Source& source, const Target& target) {
  const bool quantized =
      weights::StoredPrecisions(source.config).standard().bits || models::is_from_gguf(source.config);
  return quantized || cpu::is_trellis(target.quantize.mode) ? weights::Precision() : target.quantize;
}

void check_model(const DraftSpec& spec, const models::ModelShape& shape) {
  if (shape.canvas)
    throw Error(Code::unsupported, "A diffusion model writes whole blocks, and takes no drafts. Leave out draft.");
  const bool selects = std::ranges::any_of(shape.cache.layers, &ops::KvShape::exact);
  if (spec.tree && (selects || !shape.cache.states.empty())) {
    throw Error(Code::unsupported, "A tree of drafts needs a model with plain attention alone, but this one has ",
                selects ? "an indexer" : "recurrent layers", ". Leave out tree.");
  }
}

}  // namespace

DrafterPlan::DrafterPlan(const DraftSpec& spec, const Target& target, std::unique_ptr<models::LanguageModel>& model)
    : looks_up_(spec.kind == DraftSpec::Kind::ngram) {
  // MLX's operations round by the size of a step, so with them drafts could change a near tie.
  if (!spec.asked) looks_up_ &= !model->backend().plain;
  if (spec.kind == DraftSpec::Kind::none || !spec.asked) return;
  check_model(spec, model->shape());
  if (!looks_up_) build(spec, target, model);
}

void DrafterPlan::build(const DraftSpec& spec, const Target& target, std::unique_ptr<models::LanguageModel>& model) {
  const models::Decoder& decoder = *model->decoder();
  Source source =
      spec.kind == DraftSpec::Kind::mtp ? own_head(target, decoder.layer_count) : open_source(spec.folder, target);
  weights::Loader loader(target.loader.backend(), source.config, std::move(source.tensors),
                         precision_of(source, target));
  if (source.build) {
    if (spec.tree)
      throw Error(Code::unsupported, "Only \"ngram\" and a second model make trees of drafts. Leave out tree.");
    loader.compute_in(decoder.backend.dtype);
    ops::CacheShape cache = model->shape().cache;
    head_ = source.build({source.config, loader, decoder, cache, target.context_length});
    model = with_head(std::move(model), head_, std::move(cache));
  } else {
    second_ = models::find_family(source.config["model_type"].string())({source.config, loader, target.context_length});
    check_model({}, second_->shape());
    second_cache_ = cache::plan_cache(loader.backend(), second_->shape().cache, {"", target.cache.layout});
  }
  if (head_ && spec.depth > head_->max_depth) {
    throw Error(Code::invalid_argument, "The depth of draft is ", spec.depth, ", but this drafter guesses ",
                head_->max_depth, " tokens at most. Ask for that many or fewer.");
  }
  loader.refuse_unused();
  weight_bytes_ = loader.weight_bytes();
  target.loader.adopt(std::move(loader));
}

std::unique_ptr<Drafter> DrafterPlan::finish(const models::LanguageModel& model, std::shared_ptr<ops::Budget> budget) {
  if (head_) return head_drafter(head_, model);
  if (!second_) return looks_up_ ? ngram_drafter() : nullptr;
  second_cache_->budget = std::move(budget);
  return second_model_drafter(std::move(second_), std::make_shared<ops::KvPlan>(*second_cache_),
                              model.shape().vocab_size);
}

}  // namespace mi::draft
