#include "weights/adapter.h"

#include <cmath>

#include "base/error.h"
#include "weights/checkpoint.h"

namespace mi::weights {
namespace {

constexpr int kMaxRank = 4096;
constexpr const char* kConfig = "adapter_config.json";
constexpr std::string_view kPeftDown = ".lora_A.weight", kMlxDown = ".lora_a";

StoredTensors open_weights(const Folder& folder) {
  for (const char* name : {"adapter_model.safetensors", "adapters.safetensors"}) {
    if (folder.has(name) && folder.has(kConfig)) return open_safetensors(folder.open(name));
  }
  throw Error(Code::invalid_model, folder.path(), " is not an adapter, which has ", kConfig,
              " and adapter_model.safetensors or adapters.safetensors.");
}

void refuse_variants(const Json& config, const Folder& folder) {
  const auto refuse_if = [&](bool set, const auto&... setting) {
    if (!set) return;
    throw Error(Code::unsupported, "The adapter in ", folder.path(), " sets ", setting...,
                ". Only plain LoRA is supported: merge this one into the model instead.");
  };
  for (const auto& [key, plain] : {std::pair("peft_type", "LORA"), {"fine_tune_type", "lora"}, {"bias", "none"}})
    refuse_if(config[key].string_or(plain) != plain, key, " to \"", config[key].string_or(plain), '"');
  for (const char* key : {"use_dora", "lora_bias", "use_qalora"}) refuse_if(config[key].boolean_or(false), key);
  for (const char* key : {"modules_to_save", "layer_replication", "alora_invocation_tokens", "target_parameters"})
    refuse_if(config.has(key) && !config[key].list().empty(), key);
  // These were trained beside weights from which their first values had been taken away.
  const Json start = config["init_lora_weights"];
  for (const char* method : {"pissa", "olora", "corda", "loftq"})
    refuse_if(start.is_string() && start.string().starts_with(method), "init_lora_weights to ", method);
}

// Ours, for a module under any of the wrappers that training puts around a model.
std::string path_of(std::string_view module) {
  for (bool wrapped = true; std::exchange(wrapped, false);) {
    for (const std::string_view wrapper : {"base_model.", "model.", "language_model.", "text_model."}) {
      if (!module.starts_with(wrapper)) continue;
      module.remove_prefix(wrapper.size());
      wrapped = true;
    }
  }
  return join("model.", module);
}

// PEFT's value for a module: that of the first pattern that ends its name, or else the general one.
Json setting_for(const Json& config, const char* key, const char* patterns_key, const std::string& module) {
  if (!config.has(patterns_key)) return config[key];
  const Json patterns = config[patterns_key];
  for (const auto& [pattern, value] : patterns.object()) {
    if (pattern.find_first_of("\\^$*+?()[]{}|") != std::string::npos) {
      throw Error(Code::unsupported, kConfig, " has the regular expression \"", pattern, "\" in ", patterns_key,
                  ". Name each module there instead.");
    }
    if (module.ends_with('.' + pattern)) return value;
  }
  return config[key];
}

struct Settings {
  int rank;
  double scale;
};

Settings settings_of(const Json& config, const std::string& module, bool peft) {
  if (!peft) return {config["lora_parameters"]["rank"].size(kMaxRank), config["lora_parameters"]["scale"].positive()};
  const int rank = setting_for(config, "r", "rank_pattern", module).size(kMaxRank);
  const double alpha = setting_for(config, "lora_alpha", "alpha_pattern", module).positive();
  return {rank, alpha / (config["use_rslora"].boolean_or(false) ? std::sqrt(rank) : rank)};
}

}  // namespace

AdapterLoad::AdapterLoad(const ops::Backend& backend, const Targets& targets, const Folder& folder)
    : AdapterLoad(backend, targets, folder, open_weights(folder)) {}

AdapterLoad::AdapterLoad(const ops::Backend& backend, const Targets& targets, const Folder& folder,
                         const StoredTensors& tensors)
    : loader(backend, {}, tensors, {}) {
  const Json config = read_json(folder, kConfig);
  refuse_variants(config, folder);
  loader.ignore_towers();
  const auto misfit = [&](const auto&... fault) {
    return Error(Code::invalid_model, "The adapter in ", folder.path(), " does not fit this model: ", fault...,
                 ". Load it with the model on which it was trained.");
  };
  for (const auto& [name, tensor] : tensors) {
    const bool peft = name.ends_with(kPeftDown);
    adapter_.changes_encoder |= is_in_encoder(name);
    if ((!peft && !name.ends_with(kMlxDown)) || is_in_tower(name)) continue;
    const std::string module = name.substr(0, name.size() - (peft ? kPeftDown : kMlxDown).size());
    const auto [first, end] = targets.equal_range(path_of(module));
    if (first == end) {
      throw Error(Code::unsupported, "The adapter in ", folder.path(), " changes ", module,
                  ", which is not a projection of this model's attention, DeltaNet, convolution or dense MLP. "
                  "Load it with the model on which it was trained, or merge it into that model.");
    }
    const Settings settings = settings_of(config, module, peft);
    // mlx-lm stores the transposes.
    const auto stored = [&](const std::string& own, int outputs, int inputs) {
      const mx::Shape shape = peft ? mx::Shape{outputs, inputs} : mx::Shape{inputs, outputs};
      if (!loader.has(own)) throw misfit("it lacks ", own);
      if (loader.shape_of(own) != shape)
        throw misfit(own, " is ", describe(loader.shape_of(own)), ", not ", describe(shape));
      const StoredMatrix matrix = loader.stored(own, {shape[0]}, shape[1]);
      return peft ? matrix : matrix.transposed(*backend.host.kernels, shape[0]);
    };
    const auto down = loader.place("", stored(name, settings.rank, first->second.matrix->inputs()), {});
    const StoredMatrix up =
        stored(module + (peft ? ".lora_B.weight" : ".lora_b"), first->second.outputs, settings.rank);
    for (auto target = first; target != end; ++target) {
      const auto& [matrix, outputs, source_of] = target->second;
      const ops::LowRank change{down, loader.place("", up.pick(matrix->outputs(), source_of), {}),
                                float(settings.scale)};
      if (!adapter_.changes.emplace(matrix, change).second) throw misfit("it changes ", target->first, " twice");
    }
    adapter_.digest = adapter_.digest.then(name).then(&settings.scale, sizeof settings.scale);
  }
  if (const StoredTensor* unused = loader.first_unused()) {
    throw Error(Code::unsupported, "The adapter in ", folder.path(), " holds ", unused->name,
                ", which is not one of a pair of LoRA matrices. Merge this one into the model instead.");
  }
  if (adapter_.changes.empty()) throw misfit("it changes none of its layers");
}

Adapter AdapterLoad::finish() {
  adapter_.digest = adapter_.digest.then(loader.digest());
  return std::move(adapter_);
}

}  // namespace mi::weights
