#include "cache/options.h"

#include "base/error.h"
#include "ops/matrix.h"

namespace mi::cache {
namespace {

using cpu::PageEncoding;
using ops::Real;

void quantize(ops::KvShape& shape, PageEncoding encoding, int bits, int group, const std::string& source) {
  if (shape.exact) return;
  if ((bits != 4 && bits != 8) || (group != 32 && group != 64 && group != 128) || shape.dim % group) {
    throw Error(Code::unsupported, source, " asks for a cache of ", bits, " bits in groups of ", group,
                ", and this model's heads have ", shape.dim,
                " values. Supported are 4 or 8 bits, in groups of 32, 64 or 128 that divide a head. "
                "Pass kvCache: { encoding: \"f16\" }.");
  }
  shape.encoding = encoding;
  shape.bits = bits;
  shape.group = group;
}

void encode(ops::KvShape& shape, const std::string& name) {
  const std::string source = join("The encoding \"", name, '"');
  if (name == "f32" || name == "f16") shape.real = name == "f32" ? Real::f32 : Real::f16;
  if (name == "int8") quantize(shape, PageEncoding::affine, 8, shape.dim % 64 ? 32 : 64, source);
  if (name == "int4") quantize(shape, PageEncoding::affine, 4, 32, source);
  if (name == "turbo") quantize(shape, PageEncoding::turbo, 8, 32, source);
}

ops::KvLayout layout_for(const ops::Backend& backend, const std::string& name) {
  using enum ops::KvLayout;
  if (name.empty()) return backend.plain && !backend.shaders ? adaptive : paged;
  return name == "paged" ? paged : contiguous;
}

}  // namespace

ops::KvPlan plan_cache(const ops::Backend& backend, const ops::CacheShape& kept, const CacheOptions& options) {
  std::vector<ops::KvShape> layers;
  for (ops::KvShape shape : kept.layers) {
    const int count = std::exchange(shape.layers, 1);
    shape.real = backend.is_gpu() ? *ops::real_of(backend.dtype) : Real::f16;
    if (shape.heads) encode(shape, options.encoding);
    layers.insert(layers.end(), count, shape);
  }
  if (options.encoding.empty() && !options.widths.is_null()) {
    for (const Json& entry : options.widths.list()) {
      ops::KvShape& layer = layers[entry["layer_idx"].integer(0, int(layers.size()) - 1)];
      const int bits = entry["bits"].size(32);
      if (bits < 16 && layer.heads)
        quantize(layer, PageEncoding::affine, bits, entry["group_size"].size_or(64, 1 << 20), "kv_config.json");
    }
  }
  return {backend, {layers, kept.states}, layout_for(backend, options.layout), ops::Budget::open(backend)};
}

std::shared_ptr<const ops::KvPlan> widen(const ops::KvPlan& plan) {
  bool narrow = plan.backend.dtype == mx::float16;
  ops::KvPlan wide = plan;
  wide.backend.dtype = mx::float32;
  wide.arenas.clear();
  wide.wide = true;
  for (ops::KvShape& group : wide.groups) {
    narrow |= group.real == Real::f16;
    group = {group.layers, group.heads, group.dim, PageEncoding::floats, Real::f32, 0, 0, group.window};
  }
  return narrow ? std::make_shared<ops::KvPlan>(std::move(wide)) : nullptr;
}

}  // namespace mi::cache
