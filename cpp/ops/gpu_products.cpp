#include "gpu/mixture.h"
#include "gpu/product.h"
#include "ops/gpu_ops.h"
#include "ops/trial.h"

namespace mi::ops {
namespace {

// A few steps, which the same kernels divide as they do `inputs`.
int small_depth(const Matrix& matrix, int least) {
  return matrix.plain_format().coding == Coding::trellis ? round_up(least, cpu::kRing) : least + matrix.inputs() % 128;
}

std::optional<gpu::ProductKernel> kernel_for(const Backend& backend, const Matrix& matrix, const mx::array& x,
                                             gpu::Use use = {}) {
  if (x.ndim() != 2 || matrix.dtype() != x.dtype()) return std::nullopt;
  return gpu::product_kernel(*backend.shaders, matrix.plain_format(), x.dtype(), matrix.inputs(), x.shape(0), use);
}

bool takes_norm(const gpu::ProductKernel& kernel, const mx::array& x, const Norm& norm) {
  return !kernel.tiled && !norm.shift && has_type(norm.gain, x);
}

std::vector<mx::array> try_products(Samples& samples, const Matrix& like, int tokens) {
  constexpr int kOutputs = 41;
  const int depth = small_depth(like, 640);
  const Format format = like.plain_format();
  const Backend& backend = samples.backend;
  const mx::array x = samples.values({tokens, depth});
  const Norm norm = samples.norm(depth);
  const std::vector layers{samples.linear(kOutputs, depth, format, true),
                           samples.linear(kOutputs, depth, format, false), samples.linear(8, depth, format, true)};
  std::vector<mx::array> results = norm_project(backend, x, norm, layers);
  results.push_back(project_through(backend, x, nullptr, {layers[1], layers[0]}, {Curve::silu}));
  results.push_back(project_add(backend, x, layers[0], samples.values({tokens, layers[0].weight->outputs()})));
  return results;
}

std::vector<mx::array> try_mixture(Samples& samples, const Experts& like, cpu::Routing routing, int tokens) {
  constexpr int kExperts = 8;
  const int width = small_depth(*like.gate.whole, 128), inner = small_depth(*like.down.whole, 128);
  const bool grouped = routing.kept_groups < routing.groups;
  routing = {kExperts, 2, routing.sigmoid, routing.renormalise, 1.5f, grouped ? 4 : 1, grouped ? 2 : 1};
  const auto stack = [&](const Stack& other, int outputs, int inputs) {
    return Stack{samples.matrix(kExperts * round_up(outputs, cpu::kPanel), inputs, other.whole->plain_format()),
                 outputs};
  };
  const auto bias = [&](int outputs) { return samples.values({kExperts, outputs}, 0.3f); };
  const Experts experts{stack(like.gate, inner, width),
                        stack(like.up, inner, width),
                        stack(like.down, width, inner),
                        nullptr,
                        {Curve::silu},
                        bias(inner),
                        bias(inner),
                        bias(width)};
  const Router router{routing, samples.floats(kExperts), samples.floats(kExperts)};
  const mx::array x = samples.values({tokens, width});
  const Norm norm = samples.norm(width);
  return {mix(samples.backend, x, samples.distinct(tokens, kExperts), router, experts, x, &norm)};
}

std::vector<mx::array> try_heads(Samples& samples, const Matrix& like, int tokens) {
  constexpr int kHeads = 3, kOutputs = 41, kSkipped = 8;
  const int depth = small_depth(like, 128);
  const Stack stack{samples.matrix(kHeads * round_up(kOutputs, cpu::kPanel), depth, like.plain_format()), kOutputs};
  return {project_heads(samples.backend, samples.values({tokens, kHeads * (kSkipped + depth)}), stack, kSkipped)};
}

// Each of the `choices`, [tokens, chosen], in the form that the kernel takes.
mx::array visit_table(gpu::Runtime& runtime, const gpu::ProductKernel& kernel, const mx::array& choices, int experts) {
  return kernel.tiled ? gpu::list_visits(runtime, choices, experts) : choices;
}

}  // namespace

bool gpu_product_normalises(const Backend& backend, const mx::array& x, const Norm& norm, const Linear& layer) {
  const auto kernel = kernel_for(backend, *layer.weight, x);
  return kernel && takes_norm(*kernel, x, norm);
}

std::optional<std::vector<mx::array>> gpu_product(const Backend& backend, const mx::array& x, const Norm* norm,
                                                  std::span<const Linear> layers, Activation activation,
                                                  const std::optional<mx::array>& residual) {
  const Matrix& first = *layers[0].weight;
  const auto kernel = kernel_for(backend, first, x);
  if (!kernel || (norm && !takes_norm(*kernel, x, *norm)) || !has_type(residual, x)) return std::nullopt;
  gpu::Product product{x, {}, activation, residual};
  for (const auto& [weight, bias, addend] : layers) {
    if (!has_type(bias, x)) return std::nullopt;
    product.parts.push_back({weight->arrays(), weight->outputs(), bias});
  }
  if (norm) product.norm = {norm->gain, norm->eps};
  const auto fault = [&] {
    return fault_of(backend, x.dtype(), x.dtype(),
                    [&](Samples& samples) { return try_products(samples, first, kernel->least_tokens); });
  };
  if (!backend.shaders->trusts({kernel->variant}, fault)) return std::nullopt;
  return gpu::multiply(*backend.shaders, *kernel, product);
}

// Each head is an expert that every token visits.
std::optional<mx::array> gpu_project_heads(const Backend& backend, const mx::array& x, const Stack& stack) {
  const Matrix& matrix = *stack.whole;
  const int tokens = x.shape(0), heads = x.shape(1);
  const auto kernel = kernel_for(backend, matrix, mx::flatten(x, 1, 2), {gpu::Use::heads});
  const auto fault = [&] {
    return fault_of(backend, x.dtype(), x.dtype(),
                    [&](Samples& samples) { return try_heads(samples, matrix, kernel->least_tokens); });
  };
  gpu::Runtime& runtime = *backend.shaders;
  // Named twice, it has a trial apart from that of plain products.
  if (!kernel || !runtime.trusts({kernel->variant, kernel->variant}, fault)) return std::nullopt;
  const mx::array choices = mx::broadcast_to(mx::arange(heads, mx::uint32), {tokens, heads});
  gpu::Product product{mx::flatten(x, 0, 1), {{matrix.arrays(), stack.outputs, {}}}};
  product.visits = {visit_table(runtime, *kernel, choices, heads), tokens, round_up(stack.outputs, cpu::kPanel)};
  return gpu::multiply(runtime, *kernel, product)[0];
}

std::optional<mx::array> gpu_mix(const Backend& backend, const mx::array& x, const mx::array& logits,
                                 const Router& router, const Experts& experts, const std::optional<mx::array>& residual,
                                 const Norm* norm) {
  if (experts.source) return std::nullopt;
  const auto first = kernel_for(backend, *experts.gate.whole, x, {gpu::Use::experts}),
             second = kernel_for(backend, *experts.down.whole, x, {gpu::Use::experts, router.routing.chosen});
  if (!first || !second || first->tiled != second->tiled || !has_type(logits, x) ||
      experts.up.whole->plain_format() != experts.gate.whole->plain_format())
    return std::nullopt;
  if (norm && !takes_norm(*first, x, *norm)) return std::nullopt;
  gpu::Runtime& runtime = *backend.shaders;
  const auto fault = [&] {
    return fault_of(backend, x.dtype(), x.dtype(), [&](Samples& samples) {
      return try_mixture(samples, experts, router.routing, first->least_tokens);
    });
  };
  if (!runtime.trusts({gpu::route_kernel(x.dtype()), first->variant, second->variant}, fault)) return std::nullopt;

  const auto chosen = gpu::route(runtime, router.routing, logits, router.preferences, router.gains);
  const mx::array table = visit_table(runtime, *first, chosen[0], router.routing.experts);
  const auto weights = [](const Stack& stack, const auto& bias) {
    return gpu::Weights{stack.whole->arrays(), stack.outputs, bias};
  };
  const auto visits = [&](const Stack& stack) {
    return gpu::Visits{table, x.shape(0), round_up(stack.outputs, cpu::kPanel)};
  };

  gpu::Product in{
      x, {weights(experts.gate, experts.gate_bias), weights(experts.up, experts.up_bias)}, experts.activation};
  if (norm) in.norm = {norm->gain, norm->eps};
  in.visits.emplace(visits(experts.gate)).fan = router.routing.chosen;
  gpu::Product out{gpu::multiply(runtime, *first, in)[0], {weights(experts.down, experts.down_bias)}};
  out.visits = visits(experts.down);
  if (first->tiled) return gpu::sum_visits(runtime, gpu::multiply(runtime, *second, out)[0], chosen[1], residual);
  out.visits->summed = router.routing.chosen;
  out.visits->shares = chosen[1];
  out.residual = residual;
  return gpu::multiply(runtime, *second, out)[0];
}

}  // namespace mi::ops
