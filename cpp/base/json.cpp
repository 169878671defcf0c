#include "base/json.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <limits>
#include <locale>
#include <sstream>

#include "base/error.h"

namespace mi {

class JsonParser {
 public:
  JsonParser(std::string_view text, const std::string& file)
      : text_(text), file_(std::make_shared<const std::string>(file)) {}

  Json document() {
    take("\xEF\xBB\xBF");
    Json root = value("", 0);
    skip_space();
    if (at_ != text_.size()) fail("text after the end");
    return root;
  }

 private:
  static constexpr int kMaxDepth = 64;
  static constexpr size_t kMaxValues = 4'000'000;
  static constexpr size_t kMaxKeyShown = 120;

  [[noreturn]] void fail(std::string_view what) const {
    throw Error(Code::invalid_model, *file_, " is not valid JSON: ", what, " at byte ", at_,
                ". Repair it, or download the model again.");
  }

  void skip_space() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool take(std::string_view word) {
    if (text_.substr(at_, word.size()) != word) return false;
    at_ += word.size();
    return true;
  }

  bool take_token(std::string_view word) {
    skip_space();
    return take(word);
  }

  void expect(std::string_view word) {
    if (!take_token(word)) fail(join("expected ", word));
  }

  Json value(const std::string& key, int depth) {
    if (depth > kMaxDepth) fail(join("more than ", kMaxDepth, " levels of nesting"));
    if (++values_ > kMaxValues) fail(join("more than ", kMaxValues, " values"));
    Json json;
    json.file_ = file_;
    json.key_ = key.substr(0, kMaxKeyShown);
    if (take_token("{")) {
      auto& object = json.value_.emplace<Json::Object>();
      items("}", [&] {
        expect("\"");
        std::string name = string();
        expect(":");
        object.insert_or_assign(name, value(name, depth + 1));
      });
    } else if (take("[")) {
      auto& list = json.value_.emplace<Json::List>();
      items("]", [&] { list.push_back(value(json.key_, depth + 1)); });
    } else if (take("\"")) {
      json.value_ = string();
    } else if (take("true")) {
      json.value_ = true;
    } else if (take("false")) {
      json.value_ = false;
    } else if (!take("null")) {
      json.value_ = number();
    }
    return json;
  }

  template <class Item>
  void items(std::string_view close, Item item) {
    if (take_token(close)) return;
    do {
      item();
    } while (take_token(","));
    expect(close);
  }

  double number() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (take("NaN")) return std::numeric_limits<double>::quiet_NaN();
    if (take("Infinity")) return infinity;
    if (take("-Infinity")) return -infinity;
    const size_t end = std::min(text_.find_first_not_of("+-.0123456789eE", at_), text_.size());
    // Not strtod, which follows the host's locale, nor from_chars, which macOS 14 lacks for doubles.
    std::istringstream digits(std::string(text_.substr(at_, end - at_)));
    digits.imbue(std::locale::classic());
    double parsed = 0;
    if (!(digits >> parsed) || !digits.eof()) fail("expected a value");
    at_ = end;
    return parsed;
  }

  unsigned code_unit() {
    const std::string_view digits = text_.substr(at_, 4);
    unsigned unit = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr != digits.data() + 4) {
      fail("a bad escape");
    }
    at_ += 4;
    return unit;
  }

  void append_code_point(std::string& out) {
    unsigned point = code_unit();
    if ((point & 0xFC00) == 0xD800 && take("\\u")) point = 0x10000 + ((point & 0x3FF) << 10) + (code_unit() & 0x3FF);
    const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    constexpr unsigned lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    out += static_cast<char>(lead[tail] | point >> (6 * tail));
    for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (point >> (6 * i) & 0x3F));
  }

  // After the opening quote.
  std::string string() {
    std::string out;
    while (at_ < text_.size()) {
      const char c = text_[at_++];
      if (c == '"') return out;
      if (c != '\\') {
        out += c;
      } else if (take("u")) {
        append_code_point(out);
      } else {
        const size_t escape = at_ < text_.size() ? std::string_view("\"\\/bfnrt").find(text_[at_++]) : text_.npos;
        if (escape == text_.npos) fail("a bad escape");
        out += "\"\\/\b\f\n\r\t"[escape];
      }
    }
    fail("an unfinished string");
  }

  std::string_view text_;
  std::shared_ptr<const std::string> file_;
  size_t at_ = 0;
  size_t values_ = 0;
};

Json Json::parse(std::string_view text, const std::string& file) { return JsonParser(text, file).document(); }

void Json::refuse(std::string_view expected) const {
  throw Error(Code::invalid_model, "In ", *file_, ", ", key_.empty() ? "the content" : '"' + key_ + '"', " must be ",
              expected, is_null() ? ", but it is missing" : "", ". Repair the file, or download the model again.");
}

template <class T>
const T& Json::as(std::string_view expected) const {
  if (!std::holds_alternative<T>(value_)) refuse(expected);
  return std::get<T>(value_);
}

Json Json::operator[](std::string_view key) const {
  if (has(key)) return object().find(key)->second;
  Json absent;
  absent.file_ = file_;
  absent.key_ = key;
  return absent;
}

bool Json::has(std::string_view key) const {
  if (is_null()) return false;
  const auto found = object().find(key);
  return found != object().end() && !found->second.is_null();
}

Json Json::with(const Json& defaults) const {
  Json both = *this;
  Object entries = is_null() ? Object() : object();
  if (!defaults.is_null()) entries.insert(defaults.object().begin(), defaults.object().end());
  both.value_ = std::move(entries);
  return both;
}

const Json::List& Json::list(size_t length) const {
  if (list().size() != length) refuse(join("a list of ", length));
  return list();
}

bool Json::boolean() const { return as<bool>("true or false"); }
double Json::number() const { return as<double>("a number"); }
const std::string& Json::string() const { return as<std::string>("a string"); }
const Json::List& Json::list() const { return as<List>("a list"); }
const Json::Object& Json::object() const { return as<Object>("an object"); }

double Json::positive() const {
  if (!(number() > 0 && std::isfinite(number()))) refuse("a positive number");
  return number();
}

long long Json::integer(long long min, long long max) const {
  const double* value = std::get_if<double>(&value_);
  if (!value || !(*value >= double(min) && *value <= double(max)) || *value != std::floor(*value)) {
    refuse(join("an integer from ", min, " to ", max));
  }
  return static_cast<long long>(*value);
}

std::string json_quote(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20) {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned char>(c));
      out += escape;
    } else {
      out += c;
    }
  }
  return out + '"';
}

}  // namespace mi
