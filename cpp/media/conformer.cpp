#include "media/conformer.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "layers/mlp.h"

namespace mi::media {
namespace {

constexpr int kMaxReach = 64;
// Of the norms that do not obey the config's.
constexpr float kEps = 1e-6f;

// The modules of one block.
struct Modules {
  weights::Loader& loader;
  const Json& config;
  const std::string& path;
  const int hidden = config["hidden_size"].size(1 << 16);

  ops::Norm norm(const std::string& name, float eps = kEps) const { return loader.rms_norm(path + name, hidden, eps); }
  Projection linear(const std::string& name, int outputs, int inputs) const {
    return load_clipped(loader, path + name, outputs, inputs, config["use_clipped_linears"].boolean());
  }
};

// For each delay from 0 up to `count`: the rows of x that many earlier, or zeros before the first.
std::vector<mx::array> delayed(const mx::array& x, int count) {
  const mx::array padded = mx::pad(x, {{count - 1, 0}, {0, 0}});
  std::vector<mx::array> views;
  for (int delay = 0; delay < count; ++delay) views.push_back(ops::rows_of(padded, count - 1 - delay, x.shape(0)));
  return views;
}

Stage half_mlp(const Modules& from, const std::string& name) {
  const int hidden = from.hidden;
  const mx::array gains = from.loader.floats(from.path + name + ".post_layer_norm.weight", {hidden});
  const ops::Norm after{from.loader.keep(gains * float(from.config["residual_weight"].number())), kEps};
  return [after, backend = from.loader.backend(), before = from.norm(name + ".pre_layer_norm"),
          up = from.linear(name + ".ffw_layer_1", 4 * hidden, hidden),
          down = from.linear(name + ".ffw_layer_2", hidden, 4 * hidden),
          activation = layers::activation_of(from.config, "hidden_act")](const mx::array& x) {
    return project_add(backend, project_through(backend, x, &before, {&up, 1}, activation), down, after, x);
  };
}

// Float32 [count, width]: for each delay, the sines and then the cosines.
mx::array sinusoids(int count, int width) {
  const int half = width / 2;
  const mx::array rates = mx::exp(mx::arange(half, mx::float32) * float(-std::log(1e4) / std::max(half - 1, 1)));
  const mx::array angles = mx::outer(mx::arange(count, mx::float32), rates);
  return mx::concatenate({mx::sin(angles), mx::cos(angles)}, 1);
}

// A token sees so few others that each delay is simply a pass over all the tokens. It is in float32 throughout.
class LocalAttention {
 public:
  explicit LocalAttention(const Modules& from)
      : backend_(from.loader.backend()),
        hidden_(from.hidden),
        heads_(from.config["num_attention_heads"].size(hidden_)),
        reach_(int(from.config["attention_context_left"].integer(2, kMaxReach)) - 1),
        cap_(float(from.config["attention_logit_cap"].positive())),
        before_(from.norm("norm_pre_attn")),
        after_(from.norm("norm_post_attn")),
        output_(from.linear("self_attn.post", hidden_, hidden_)),
        delays_(from.loader.linear(from.path + "self_attn.relative_k_proj", hidden_, hidden_, false, {.exact = true})),
        query_gains_(from.loader.floats(from.path + "self_attn.per_dim_scale", {hidden_ / heads_})) {
    if (hidden_ % (2 * heads_) || from.config["attention_context_right"].count_or(0, kMaxReach) ||
        (from.config["attention_chunk_size"].size(kMaxReach) + reach_) / 2 != reach_) {
      throw Error(Code::unsupported, "The audio_config must have heads of an even size, no attention_context_right, ",
                  "and an attention_context_left that is one more than its attention_chunk_size.");
    }
    for (const char* name : {"q_proj", "k_proj", "v_proj"})
      inputs_.push_back(from.linear(join("self_attn.", name), hidden_, hidden_));
    const float scale = std::numbers::log2e_v<float> / std::sqrt(float(hidden_ / heads_));
    query_gains_ = mx::tile(mx::logaddexp(query_gains_, mx::array(0.0f)) * scale, {heads_});
    query_gains_.eval();
  }

  mx::array operator()(const mx::array& x) const {
    const int tokens = x.shape(0);
    const auto wide = [](const mx::array& values) { return mx::astype(values, mx::float32); };
    const auto split = [&](const mx::array& values) { return mx::unflatten(values, 1, {heads_, -1}); };
    const std::vector<mx::array> parts = project(backend_, x, &before_, inputs_);
    const mx::array queries = wide(parts[0]) * query_gains_;
    const std::vector keys = delayed(wide(parts[1]) * std::log2(1 + std::numbers::e_v<float>), reach_);
    const std::vector values = delayed(wide(parts[2]), reach_);
    const mx::array of_delays =
        wide(ops::project(backend_, mx::astype(sinusoids(reach_, hidden_), backend_.dtype), {delays_})[0]);

    std::vector<mx::array> each;
    for (int delay = 0; delay < reach_; ++delay)
      each.push_back(mx::sum(split(queries * (keys[delay] + ops::rows_of(of_delays, delay, 1))), 2));
    const mx::array scores = mx::tanh(mx::stack(each, 2) / cap_) * cap_;
    const mx::array exists = mx::reshape(mx::arange(tokens), {tokens, 1, 1}) >= mx::arange(reach_);
    const mx::array weights = mx::softmax(mx::where(exists, scores, mx::array(-INFINITY)), 2);
    mx::array mixed(0.0f);
    for (int delay = 0; delay < reach_; ++delay)
      mixed = mixed + mx::slice(weights, {0, 0, delay}, {tokens, heads_, delay + 1}) * split(values[delay]);
    return project_add(backend_, mx::astype(mx::flatten(mixed, 1, 2), x.dtype()), output_, after_, x);
  }

 private:
  ops::Backend backend_;
  // A token sees `reach_`, itself included.
  int hidden_, heads_, reach_;
  float cap_;
  ops::Norm before_, after_;
  std::vector<Projection> inputs_;
  Projection output_;
  // Makes what is added to a key for each delay.
  ops::Linear delays_;
  mx::array query_gains_;
};

Stage convolution(const Modules& from) {
  const int hidden = from.hidden, count = from.config["conv_kernel_size"].size(kMaxReach);
  const float eps = float(from.config["rms_norm_eps"].positive());
  const mx::array stored = from.loader.floats(from.path + "lconv1d.depthwise_conv1d.weight", {hidden, count});
  return [=, backend = from.loader.backend(), taps = from.loader.keep(mx::contiguous(mx::transpose(stored))),
          before = from.norm("lconv1d.pre_layer_norm", eps), after = from.norm("lconv1d.conv_norm", eps),
          first = from.linear("lconv1d.linear_start", 2 * hidden, hidden),
          last = from.linear("lconv1d.linear_end", hidden, hidden),
          activation = layers::activation_of(from.config, "hidden_act")](const mx::array& x) {
    const std::vector<mx::array> halves = mx::split(project(backend, x, &before, {&first, 1})[0], 2, 1);
    const std::vector gated = delayed(halves[0] * mx::sigmoid(halves[1]), count);
    mx::array sum(0.0f);
    for (int delay = 0; delay < count; ++delay)
      sum = sum + mx::astype(gated[delay], mx::float32) * ops::rows_of(taps, count - 1 - delay, 1);
    const mx::array normed = ops::normalise(backend, mx::astype(sum, x.dtype()), after);
    return project_add(backend, ops::activate(backend, activation, normed), last, std::nullopt, x);
  };
}

}  // namespace

void add_conformer_block(weights::Loader& loader, const Json& config, const std::string& path,
                         std::vector<Stage>& stages) {
  const Modules from{loader, config, path};
  stages.push_back(half_mlp(from, "feed_forward1"));
  stages.push_back(LocalAttention(from));
  stages.push_back(convolution(from));
  stages.push_back([backend = loader.backend(), mlp = half_mlp(from, "feed_forward2"), norm = from.norm("norm_out")](
                       const mx::array& x) { return ops::normalise(backend, mlp(x), norm); });
}

}  // namespace mi::media
