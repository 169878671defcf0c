#include "layers/mixture.h"

#include "base/error.h"
#include "layers/partial_sums.h"

namespace mi::layers {
namespace {

using weights::StoredMatrix;

// Gate, up and down, each with one matrix for each expert.
struct StoredExperts {
  std::array<StoredMatrix, 3> stacks;
  std::vector<mx::array> biases = {};
};

class ExpertReader {
 public:
  ExpertReader(const Site& site, std::string path, const MixtureConfig& config)
      : loader_(site.loader),
        path_(std::move(path)),
        mlp_(config.mlp),
        count_(config.router.routing.experts),
        hidden_(site.hidden),
        inner_(config.mlp.inner) {}

  StoredExperts read() const {
    for (const char* holder : {"switch_mlp.", "experts.switch_glu.", "experts."}) {
      if (loader_.has_matrix(path_ + holder + "gate_proj")) return stacks(path_ + holder);
    }
    if (loader_.has_matrix(path_ + "input_linear")) return fused("input_linear", "output_linear");
    if (loader_.has_matrix(path_ + "experts.gate_up_proj"))
      return mlp_.bias ? interleaved() : fused("experts.gate_up_proj", "experts.down_proj");
    return {{joined(mlp_.names.gate, inner_, hidden_), joined(mlp_.names.up, inner_, hidden_),
             joined(mlp_.names.down, hidden_, inner_)}};
  }

 private:
  StoredMatrix stack(const std::string& path, int outputs, int inputs) const {
    return loader_.stored(path, {count_, outputs}, inputs);
  }

  // Qwen3-VL's are published transposed. Like transformers, we can tell only by the shape.
  StoredMatrix stack_either_way(const std::string& path, int outputs, int inputs) const {
    if (outputs == inputs || !loader_.has(path) || !loader_.has_floats(path) ||
        loader_.shape_of(path) != mx::Shape{count_, inputs, outputs})
      return stack(path, outputs, inputs);
    return stack(path, inputs, outputs).transposed(*loader_.backend().host.kernels, inputs);
  }

  // As mlx-lm and GGUF files hold them.
  StoredExperts stacks(const std::string& path) const {
    StoredExperts experts{{stack(path + "gate_proj", inner_, hidden_), stack(path + "up_proj", inner_, hidden_),
                           stack(path + "down_proj", hidden_, inner_)}};
    if (!mlp_.bias) return experts;
    for (const auto& [name, size] : {std::pair("gate", inner_), {"up", inner_}, {"down", hidden_}})
      experts.biases.push_back(loader_.array(join(path, name, "_proj.bias"), {count_, size}));
    return experts;
  }

  // Each expert's `up` lies below its `gate`. A GGUF file may hold `down` apart.
  StoredExperts fused(const char* both_name, const char* down_name) const {
    const StoredMatrix both = stack_either_way(path_ + both_name, 2 * inner_, hidden_);
    const auto half = [&](int first) {
      return both.pick(count_ * inner_, weights::rows_in_runs(first, inner_, 2 * inner_));
    };
    for (const char* other : {"switch_mlp.down_proj", "experts.switch_glu.down_proj"}) {
      if (loader_.has_matrix(path_ + other)) down_name = other;
    }
    return {{half(0), half(inner_), stack_either_way(path_ + down_name, hidden_, inner_)}};
  }

  // gpt-oss has their rows in turns, and stores floats transposed.
  StoredExperts interleaved() const {
    const auto own = [&](const std::string& path, int outputs, int inputs) {
      if (!loader_.has_floats(path)) return stack(path, outputs, inputs);
      return stack(path, inputs, outputs).transposed(*loader_.backend().host.kernels, inputs);
    };
    const std::string first = path_ + "experts.gate_up_proj", second = path_ + "experts.down_proj";
    const StoredMatrix both = own(first, 2 * inner_, hidden_);
    const mx::array biases = mx::unflatten(loader_.floats(first + "_bias", {count_, 2 * inner_}), 1, {inner_, 2});
    const auto rows = [&](int half) { return both.pick(count_ * inner_, weights::rows_in_runs(half, 1, 2)); };
    const mx::array gate_bias = mx::contiguous(mx::take(biases, 0, 2)),
                    up_bias = mx::contiguous(mx::take(biases, 1, 2)),
                    down_bias = loader_.floats(second + "_bias", {count_, hidden_});
    loader_.restate(first + "_bias",
                    {{path_ + "experts.gate_proj.bias", gate_bias}, {path_ + "experts.up_proj.bias", up_bias}});
    loader_.restate(second + "_bias", {{second + ".bias", down_bias}});
    return {{rows(0), rows(1), own(second, hidden_, inner_)},
            {loader_.keep(gate_bias), loader_.keep(up_bias), loader_.keep(down_bias)}};
  }

  StoredMatrix joined(const char* name, int outputs, int inputs) const {
    std::vector<StoredMatrix> all;
    for (int i = 0; i < count_; ++i)
      all.push_back(loader_.stored(join(path_, "experts.", i, '.', name), {outputs}, inputs));
    return StoredMatrix::join(std::move(all), join("The experts of ", path_, name));
  }

  weights::Loader& loader_;
  std::string path_;
  const MlpConfig& mlp_;
  int count_, hidden_, inner_;
};

// A rank has some columns of every expert, and not some experts, so that all ranks have as much to do for any token.
StoredExperts own_columns(const Site& site, const std::string& path, StoredExperts all, int inner_size) {
  const weights::Loader& loader = site.loader;
  const weights::Cut inner = loader.shard().cut(inner_size, "columns of each expert");
  if (inner.is_whole()) return all;
  for (int i = 0; i < 2; ++i) all.stacks[i] = loader.part_of(path, all.stacks[i], inner, site.hidden);
  all.stacks[2] = loader.part_of(path, all.stacks[2], site.hidden, inner);
  for (size_t i = 0; i < all.biases.size(); ++i)
    all.biases[i] = i < 2 ? inner.of(all.biases[i], 1) : loader.once(all.biases[i]);
  return all;
}

ops::Experts load_experts(const Site& site, const std::string& name, const Input& input, const MixtureConfig& config) {
  const std::string path = site.path(name.empty() ? name : name + '.');
  const StoredExperts stored =
      own_columns(site, path + "experts", ExpertReader(site, path, config).read(), config.mlp.inner);
  // What mlx-lm calls them in Gemma 4, in gpt-oss, and in the rest.
  const char* holder = name.empty() ? "experts.switch_glu." : config.mlp.bias ? "experts." : "switch_mlp.";
  ops::Experts experts =
      site.loader.experts(path + holder, site.index, config.router.routing, stored.stacks, input.usage);
  experts.activation = config.mlp.activation;
  if (!stored.biases.empty()) {
    experts.gate_bias = stored.biases[0];
    experts.up_bias = stored.biases[1];
    experts.down_bias = stored.biases[2];
  }
  return experts;
}

}  // namespace

cpu::Routing routing_of(const Json& config, const char* experts, const char* chosen) {
  // transformers saves every family's count under one name.
  const int count =
      config[config.has(experts) || !config.has("num_local_experts") ? experts : "num_local_experts"].size(kMaxExperts);
  return {count, config[chosen].size(count)};
}

Feed mixture(const Site& site, const std::string& name, const Input& input, const MixtureConfig& config) {
  const std::string router_path = site.path(config.router_name);
  const int count = config.router.routing.experts;
  ops::Linear scorer{site.loader.matrix(router_path, count, site.hidden, {.exact = true})};
  if (config.mlp.bias) scorer.bias = site.loader.array(router_path + ".bias", {count});
  const ops::Experts experts = load_experts(site, name, input, config);
  return totalled([=, norm = input.norm](const Pass& pass, const mx::array& x, const auto& residual) {
    // For one token, our GPU kernels normalise as they multiply, which saves a launch.
    const auto deferred = pass.backend.shaders && x.shape(0) == 1 ? norm : std::nullopt;
    const mx::array input = deferred ? x : pass.normalise(x, norm);
    const mx::array logits = (config.router_norm ? pass.project(x, config.router_norm, {scorer})
                                                 : pass.project(input, deferred, {scorer}))[0];
    return ops::mix(pass.backend, input, logits, config.router, experts, residual, deferred ? &*deferred : nullptr);
  });
}

Feed sum_of(Feed first, Feed second) {
  return totalled([first = std::move(first), second = std::move(second)](const Pass& pass, const mx::array& x,
                                                                         const auto& residual) {
    return second(pass, x, first(pass, x, residual));
  });
}

}  // namespace mi::layers
