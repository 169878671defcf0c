#include "ops/low_rank.h"

#include "ops/attention.h"
#include "ops/inputs.h"

namespace mi::ops {
namespace {

void add_plainly(const mx::array& x, const Change& change, Linear& layer) {
  const auto& [down, up, scale] = change.weights;
  const mx::array own = up->multiply(times(down->multiply(rows_of(x, change.first, change.count)), scale));
  const mx::array whole =
      mx::pad(mx::astype(own, x.dtype()), {{change.first, x.shape(0) - change.first - change.count}, {0, 0}});
  layer.addend = layer.addend ? *layer.addend + whole : whole;
}

void run_changes(const cpu::Context& context, const float* x, const cpu::Norm& norm, const std::vector<Change>& changes,
                 const Buffers& buffers) {
  std::vector<std::vector<float>> middles(changes.size());
  std::vector<std::array<cpu::Projection, 2>> projections(changes.size());
  std::vector<cpu::Product> downs, ups;
  for (size_t i = 0; i < changes.size(); ++i) {
    const auto& [weights, layer, first, count] = changes[i];
    const int width = weights.down->inputs(), rank = weights.down->outputs();
    middles[i].resize(size_t(count) * rank);
    projections[i] = {{{weights.down->packed(), nullptr, middles[i].data()},
                       {weights.up->packed(), nullptr, buffers.out(layer) + size_t(first) * weights.up->outputs()}}};
    downs.push_back({x + size_t(first) * width, count, width, {&projections[i][0], 1}, norm});
    ups.push_back({middles[i].data(), count, rank, {&projections[i][1], 1}});
  }
  cpu::run_products(context, downs);
  for (size_t i = 0; i < changes.size(); ++i) {
    for (float& value : middles[i]) value *= changes[i].weights.scale;
  }
  cpu::run_products(context, ups);
}

}  // namespace

std::vector<Linear> adapt(const Backend& backend, const mx::array& x, const Norm* norm, std::vector<Linear> layers,
                          std::vector<Change> changes) {
  if (changes.empty()) return layers;
  if (backend.plain) {
    const mx::array normed = norm ? normalise(backend, x, *norm) : x;
    for (const Change& change : changes) add_plainly(normed, change, layers[change.layer]);
    return layers;
  }
  Inputs inputs{{x}};
  const auto normed = inputs.add(norm);
  std::vector<mx::Shape> shapes;
  for (const Linear& layer : layers) shapes.push_back({x.shape(0), layer.weight->outputs()});
  const auto addends =
      run_on_cpu("LowRank", std::move(inputs.arrays), shapes, mx::float32,
                 [context = backend.host, normed, shapes, changes = std::move(changes)](const Buffers& buffers) {
                   for (size_t i = 0; i < shapes.size(); ++i)
                     std::fill_n(buffers.out(i), size_t(shapes[i][0]) * shapes[i][1], 0.0f);
                   run_changes(context, buffers.in(0), normed.in(buffers), changes, buffers);
                 });
  for (size_t i = 0; i < layers.size(); ++i) layers[i].addend = addends[i];
  return layers;
}

}  // namespace mi::ops
