// DiffusionGemma: Gemma 4's mixture. The same layers read settled text causally, and a canvas in both directions.

#include "base/error.h"
#include "layers/mlp.h"
#include "models/families.h"
#include "models/gemma4.h"

namespace mi::models {
namespace {

using namespace layers;

constexpr int kMaxCanvas = 256;
constexpr const char* kFixed = R"({"enable_moe_block": true, "attention_k_eq_v": true, "num_kv_shared_layers": 0,
                                   "hidden_size_per_layer_input": 0})";

bool is_canvas(const Pass& pass) { return pass.attention->segments().front().both_ways; }

void add_self_conditioning(Decoder& decoder, const Json& config) {
  const Site site{decoder.loader, decoder.shape.cache, 0, decoder.hidden, decoder.style.eps, false, "model."};
  const Feed feed = mlp(site, "self_conditioning", site.input("self_conditioning.pre_norm"),
                        {config["intermediate_size"].size(kMaxWidth), activation_of(config, "hidden_activation")});
  decoder.condition = [feed, norm = site.bare_norm(site.hidden)](const Pass& pass, const Batch& batch,
                                                                 const mx::array& x) {
    if (!is_canvas(pass)) return x;
    return pass.normalise(batch.expected ? feed(pass, mx::astype(*batch.expected, x.dtype()), x) : x, norm);
  };
}

}  // namespace

std::unique_ptr<LanguageModel> build_diffusion_gemma(const Order& order) {
  const Json config =
      gemma4_config(Json::parse(kFixed, "config.json").with(order.config).with(R"({"final_logit_softcapping": 30})"));
  Decoder decoder = gemma4_decoder(config, order.loader);
  decoder.shape.canvas = order.outer["canvas_length"].size_or(kMaxCanvas, kMaxCanvas);
  add_self_conditioning(decoder, config);
  // These are all that the two uses do not share.
  for (int i = 0; i < decoder.layer_count; ++i) {
    const mx::array gain = order.loader.array(join("/model.encoder.language_model.layers.", i, ".layer_scalar"), {1});
    Stage& last = decoder.stack[i].stages.back();
    last = [gain, of_canvas = last](const Pass& pass, const mx::array& x) {
      return is_canvas(pass) ? of_canvas(pass, x) : x * gain;
    };
  }
  return decoder.finish();
}

}  // namespace mi::models
