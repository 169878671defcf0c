#pragma once

#include "layers/rope.h"
#include "layers/self_attention.h"
#include "models/model.h"

namespace mi::models {

// What every family's language model is: embeddings, layers, a norm and a head. A family adds the layers.
class Decoder {
 public:
  struct Style {
    float eps;
    bool layer_norms = false;
    const char* last_norm = "model.norm";
    float embedding_gain = 1, logit_gain = 1;
    // The limit of a soft cap on the logits, or 0.
    float logit_cap = 0;
  };

  // How far the building had got: the lengths of the loader's and the cache's lists, and the loader's bytes.
  struct Mark {
    size_t transfers, cache_layers, states, weight_bytes;
  };

  // Reads the sizes that every config.json gives under the same names.
  Decoder(const Json& config, weights::Loader& loader, Style style);

  // Calls `make` for each layer in turn.
  void add_layers(const std::function<layers::Layer(const layers::Site&)>& make);
  // Takes its limits.
  std::shared_ptr<const ops::Rope> use(layers::RopeSetup setup);
  std::shared_ptr<const ops::Matrix> load_head() const;
  // Loads the head, and leaves this one empty.
  std::unique_ptr<LanguageModel> finish();

  mx::array embed(const mx::array& tokens) const;
  // From the last layer's output, and from what the head makes.
  mx::array logits(const mx::array& rows) const;
  mx::array logits_of(const mx::array& product) const;
  // The last layer that keeps anything of the tokens for later ones.
  int last_writer() const;
  // From that layer on no token affects another, so only the `kept` rows need go on. Null keeps all.
  mx::array run_layer(int index, layers::Pass& pass, mx::array x, const std::vector<uint32_t>* kept) const;

  // Only until the model is built.
  weights::Loader& loader;
  const ops::Backend backend;
  const Style style;
  const int layer_count, hidden;
  const bool tied;
  ModelShape shape;
  ops::Norm norm;
  // The head is loaded last.
  std::shared_ptr<const ops::Matrix> embeddings, head;
  std::vector<layers::Layer> stack;
  // Before each layer, and after the last.
  std::vector<Mark> marks;
  // Changes the embeddings before the first layer.
  std::function<mx::array(const layers::Pass&, const Batch&, const mx::array& x)> condition;
  // Makes a pass's `extra` from the tokens and their embeddings.
  std::function<mx::array(const layers::Pass&, const Batch&, const mx::array& x)> make_extra;
};

// For each layer, whether "layer_types" gives it the type `special`, and not "full_attention". Without that key,
// `by_default` says.
std::vector<bool> layers_of_type(const Json& config, const std::string& special,
                                 const std::function<bool(int)>& by_default);

// Whether llama.cpp's converter has been over the weights.
inline bool is_from_gguf(const Json& config) { return config["from_gguf"].boolean_or(false); }

}  // namespace mi::models
