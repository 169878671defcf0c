#pragma once

#include <functional>
#include <memory>

#include "media/item.h"
#include "weights/loader.h"

namespace mi::media {

// As in models::Insert.
using Features = std::vector<mx::array>;

// Which of the language model's layers let a picture's tokens see those of it that come later.
enum class Lookahead { none, windowed_layers, all_layers };

// What an item becomes.
struct Layout {
  int length;
  // Unless it is 0, its tokens have positions on a grid that is this wide.
  int columns;
  Lookahead lookahead;
  // While it is encoded, and of the result.
  size_t work_bytes, feature_bytes;
};

// Each call does a fraction of a second's work, and the last gives the result, evaluated.
using Encoding = std::function<std::optional<Features>()>;

class Encoder {
 public:
  virtual ~Encoder() = default;

  // Throws INVALID_ARGUMENT if it cannot take the item. It reads no weights.
  virtual Layout measure(const Item& item) const = 0;
  // Of an item that has been measured. The item and the encoder must outlive it.
  virtual Encoding begin(const Item& item) const = 0;
};

// What a family builds an encoder from. The loader has yet to read its weights.
struct Order {
  // All of config.json, and the encoder's own part.
  Json outer, config;
  weights::Loader& loader;
  // Of the language model.
  int hidden;

  // The whole name of the one tensor or module that ends so, without that ending. Throws INVALID_MODEL.
  std::string before(const std::string& ending) const;
};

// The families, each in the file of its name. The first two are in siglip.cpp.
std::unique_ptr<Encoder> build_idefics3(const Order& order);
std::unique_ptr<Encoder> build_gemma3(const Order& order);
std::unique_ptr<Encoder> build_qwen3_vl(const Order& order);
std::unique_ptr<Encoder> build_gemma4_vision(const Order& order);
std::unique_ptr<Encoder> build_gemma4_audio(const Order& order);

}  // namespace mi::media
