#include "weights/npz.h"

#include <filesystem>
#include <fstream>

#include "check.h"

namespace mi::test::npz_test {

TEST("npz: a damaged archive is refused by name, or read within its bounds") {
  const File original("test/fixtures/speech/models/mlx-q4/weights.npz");
  const std::string bytes = original.read_text(0, original.size());
  const std::string path =
      std::filesystem::temp_directory_path() / join("mlx-inference-", std::random_device()(), ".npz");
  const auto open = [&](const std::string& content) {
    std::ofstream(path, std::ios::binary) << content;
    return weights::open_npz(path);
  };
  CHECK(open(bytes).contains("decoder.token_embedding.scales"));
  for (const size_t length : {size_t(0), size_t(20), size_t(70), bytes.size() / 2}) {
    CHECK(contains(error_of(Code::invalid_model, [&] { open(bytes.substr(0, length)); }), path + " is truncated"));
  }
  std::string compressed = bytes;
  compressed[8] = 8;
  CHECK(contains(error_of(Code::invalid_model, [&] { open(compressed); }), "is compressed"));

  std::mt19937 random(1);
  for (size_t at = 0; at < 200; ++at) {
    std::string changed = bytes;
    changed[at] = "9-(',)\0\xff"[random() % 8];
    try {
      for (const auto& [name, tensor] : open(changed)) CHECK(tensor.offset + tensor.bytes <= bytes.size());
    } catch (const Error& error) {
      CHECK(error.code() == Code::invalid_model, error.what());
    }
  }
  std::filesystem::remove(path);
}

}  // namespace mi::test::npz_test
