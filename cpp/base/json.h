#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace mi {

// A value from one of a checkpoint's JSON files. It knows where it came from, so that reading it as the wrong type is
// an INVALID_MODEL error that names the file and the key.
class Json {
 public:
  using List = std::vector<Json>;
  using Object = std::map<std::string, Json, std::less<>>;

  // Accepts the bare Infinity and NaN that Python writes.
  static Json parse(std::string_view text, const std::string& file);

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_object() const { return std::holds_alternative<Object>(value_); }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }

  // Null, under its own name, if the key is absent.
  Json operator[](std::string_view key) const;
  bool has(std::string_view key) const;

  // This object, with those entries of another whose keys it lacks. A key that holds null is not lacking.
  Json with(const Json& defaults) const;
  Json with(const char* defaults) const { return with(parse(defaults, *file_)); }

  bool boolean() const;
  double number() const;
  double positive() const;
  long long integer(long long min, long long max) const;
  const std::string& string() const;
  const List& list() const;
  const Object& object() const;

  bool boolean_or(bool fallback) const { return is_null() ? fallback : boolean(); }
  double positive_or(double fallback) const { return is_null() ? fallback : positive(); }
  std::string string_or(const std::string& fallback) const { return is_null() ? fallback : string(); }
  // A dimension or a count, from 1 to `max`.
  int size(int max) const { return static_cast<int>(integer(1, max)); }
  int size_or(int fallback, int max) const { return is_null() ? fallback : size(max); }
  // From 0 to `max`.
  int count_or(int fallback, int max) const { return is_null() ? fallback : static_cast<int>(integer(0, max)); }
  // A list of just this length.
  const List& list(size_t length) const;

 private:
  friend class JsonParser;

  template <class T>
  const T& as(std::string_view expected) const;
  [[noreturn]] void refuse(std::string_view expected) const;

  std::variant<std::monostate, bool, double, std::string, List, Object> value_;
  std::shared_ptr<const std::string> file_;
  std::string key_;
};

// `text` as a JSON string.
std::string json_quote(std::string_view text);

}  // namespace mi
