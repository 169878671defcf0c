#pragma once

#include "models/encoder.h"

namespace mi::models {

enum class BertFamily {
  bert,
  // Positions start after the padding token's id, and the head for sequences has other names. XLM-R is the same.
  roberta,
  // As RoBERTa, with other names, no token types, and a bias on attention by relative position.
  mpnet,
};

std::unique_ptr<Encoder> build_bert(BertFamily family, const Json& config, const EncoderTask& task,
                                    weights::Loader& loader);

std::unique_ptr<Encoder> build_modernbert(const Json& config, const EncoderTask& task, weights::Loader& loader);

}  // namespace mi::models
