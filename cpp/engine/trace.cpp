#include "engine/trace.h"

#include <cstdio>
#include <cstdlib>

namespace mi::engine {

models::Observer trace_layers() {
  const char* wanted = std::getenv("MLX_INFERENCE_DEBUG");
  if (!wanted || std::string_view(wanted) != "layers") return {};
  return [named = std::make_shared<bool>(false)](const std::string& name, const mx::array& output) {
    const mx::array x = mx::astype(output, mx::float32), finite = mx::isfinite(x),
                    kept = mx::where(finite, x, mx::array(0.0f));
    const int bad = int(x.size()) - mx::sum(mx::astype(finite, mx::int32)).item<int>();
    std::fprintf(stderr, "mlx-inference: %s, %d rows: rms %.4g, largest %.4g, %d not finite\n", name.c_str(),
                 x.shape(0), mx::sqrt(mx::mean(mx::square(kept))).item<float>(), mx::max(mx::abs(kept)).item<float>(),
                 bad);
    if (bad && !std::exchange(*named, true))
      std::fprintf(stderr, "mlx-inference: the first bad layer is %s\n", name.c_str());
  };
}

}  // namespace mi::engine
