#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/mlx.h"
#include "cache/options.h"

namespace mi::test {

bool add_test(std::string name, std::function<void()> body);

// A test for each of the cases, with `label(case)` at the end of its name.
template <class Cases, class Label, class Body>
bool add_tests(const std::string& name, const Cases& cases, Label label, Body body) {
  for (const auto& each : cases) add_test(join(name, " [", label(each), ']'), [=] { body(each); });
  return true;
}

#define MI_CONCAT2(a, b) a##b
#define MI_CONCAT(a, b) MI_CONCAT2(a, b)
#define TEST(name)                                                                               \
  void MI_CONCAT(test_, __LINE__)();                                                             \
  const bool MI_CONCAT(added_, __LINE__) = mi::test::add_test(name, MI_CONCAT(test_, __LINE__)); \
  void MI_CONCAT(test_, __LINE__)()

// The arguments after the condition are printed if it fails.
#define CHECK(condition, ...)                                                                                        \
  do {                                                                                                               \
    if (!(condition)) {                                                                                              \
      throw std::runtime_error(mi::join(__FILE__, ':', __LINE__, ": ", #condition, ' ' __VA_OPT__(, ) __VA_ARGS__)); \
    }                                                                                                                \
  } while (false)

// The message of the error that `body` must throw.
std::string error_of(Code code, const std::function<void()>& body);

inline bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// Stock MLX on the CPU in float32, which the others are compared with.
ops::Backend twin();
// Our kernels at every level that this processor runs.
std::vector<ops::Backend> kernel_backends(int threads = 3);
// Those, and the GPU in bfloat16 if there is one.
std::vector<ops::Backend> tested_backends();
// Those, and the twin.
std::vector<ops::Backend> all_backends();
std::string name_of(const ops::Backend& backend);

// The default way to keep a cache of this shape.
inline std::shared_ptr<const ops::KvPlan> plan_for(const ops::Backend& backend, ops::KvShape shape) {
  return std::make_shared<ops::KvPlan>(cache::plan_cache(backend, {{shape}}));
}

// Normal values that bfloat16 and float16 both hold exactly, so that every backend gets the same input.
mx::array random_values(std::mt19937& random, mx::Shape shape, float deviation = 1);
std::vector<float> floats_of(const mx::array& x);
// The root mean square of the differences, relative to that of the expected values.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected);
float largest_difference(const std::vector<float>& a, const std::vector<float>& b);

}  // namespace mi::test
