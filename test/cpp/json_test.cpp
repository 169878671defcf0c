#include "base/json.h"

#include <cmath>

#include "check.h"

namespace mi::test::json_test {

TEST("json: reads what Python writes") {
  const Json json = Json::parse(
      "\xEF\xBB\xBF{\r\n\"a\": [1e-05, -Infinity, NaN, true, null], \"\\u00e9\\ud83d\\ude00\\n\": {}}", "f");
  const Json::List list = json["a"].list();
  CHECK(list[0].number() == 1e-5 && list[1].number() == -INFINITY && std::isnan(list[2].number()));
  CHECK(list[3].boolean() && list[4].is_null() && json["é😀\n"].is_object() && json["absent"]["deeper"].is_null());
  const std::string awkward = "a\"\\\n\x01é";
  CHECK(Json::parse(json_quote(awkward), "f").string() == awkward);
}

TEST("json: an error names the file and the key") {
  const Json json = Json::parse(R"({"size": 2.5})", "config.json");
  CHECK(contains(error_of(Code::invalid_model, [&] { json["size"].size(9); }),
                 R"(config.json, "size" must be an integer)"));
  CHECK(contains(error_of(Code::invalid_model, [&] { json["other"].string(); }), "missing"));
  CHECK(contains(error_of(Code::invalid_model, [] { Json::parse(std::string(100'000, '['), "f"); }), "nesting"));
}

TEST("json: every truncation is refused") {
  const std::string text = R"({"a": [1.5, "x\u00e9\\", {"b": false}], "c": null})";
  CHECK(Json::parse(text, "f")["a"].list().size() == 3);
  for (size_t length = 0; length < text.size(); ++length) {
    error_of(Code::invalid_model, [&] { Json::parse(text.substr(0, length), "f"); });
  }
}

}  // namespace mi::test::json_test
