#include "engine/grammars.h"

#include "binding/exports.h"
#include "binding/values.h"
#include "grammar/banned_text.h"

namespace mi::binding {

void define_grammars(Napi::Object exports) {
  define(exports, "openVocabulary", [](Info info) {
    const Napi::Object spec = info[2].ToObject();
    engine::run_grammar_job(
        reporter(info, to_undefined, from_object<grammar::Vocabulary>),
        [bytes = elements<uint8_t>(spec["bytes"]), offsets = elements<uint32_t>(spec["offsets"]),
         size = number<int>(spec["size"])] { return std::make_shared<grammar::Vocabulary>(bytes, offsets, size); });
  });

  define(exports, "compileGrammar", [](Info info) {
    engine::run_grammar_job(reporter(info, to_undefined, from_object<grammar::Grammar>),
                            [vocabulary = unwrap<grammar::Vocabulary>(info[2]), tag = text(info[3])] {
                              return std::make_shared<grammar::Grammar>(vocabulary->compile(tag));
                            });
  });

  define(exports, "banText", [](Info info) {
    engine::run_grammar_job(reporter(info, to_undefined, from_object<grammar::BannedText>),
                            [vocabulary = unwrap<grammar::Vocabulary>(info[2]), strings = list(info[3], text)] {
                              return std::make_shared<grammar::BannedText>(vocabulary, strings);
                            });
  });
}

}  // namespace mi::binding
