import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { llamaSource, llamaTool } from "./llama-cpp.mjs";
import { python } from "./python.mjs";
import { artifact, benchFile, cachedValue } from "./workspace.mjs";

const snapshots = new Map();

/** A checkpoint's folder in the Hugging Face cache. Of its subfolders, only the `further` files are fetched. */
export function hubSnapshot(id, ...further) {
  if (!snapshots.has(id)) snapshots.set(id, python(benchFile("setup/snapshot.py"), id, ...further));
  return snapshots.get(id);
}

/** Here and below, `size` is SmolLM2's "135M", "360M" or "1.7B", or else "granite" or "qwen3.5". */
export function snapshot(size) {
  if (size === "qwen3.5")
    return artifact("models/qwen3.5", (path) => python(benchFile("setup/random_qwen3_5.py"), path));
  if (size === "granite") return hubSnapshot("ibm-granite/granite-3.1-1b-a400m-instruct");
  return hubSnapshot(`HuggingFaceTB/SmolLM2-${size}-Instruct`);
}

function configOf(size) {
  return cachedValue(`models/${size}-config`, () =>
    JSON.parse(readFileSync(join(snapshot(size), "config.json"), "utf8")),
  );
}

/** Keys and values of one token, in f16. */
export function kvBytesPerToken(size) {
  const config = configOf(size);
  const headDim = config.head_dim ?? config.hidden_size / config.num_attention_heads;
  const layers = config.layer_types?.filter((type) => type !== "linear_attention").length ?? config.num_hidden_layers;
  return 2 * layers * config.num_key_value_heads * headDim * 2;
}

/** The share of the weights that one token reads, by their number: all but the experts that it does not choose. */
export function activeShare(size) {
  const config = configOf(size);
  const { hidden_size: width, num_hidden_layers: layers, num_local_experts: experts } = config;
  if (!experts) return 1;
  const attention = 2 * width * width * (1 + config.num_key_value_heads / config.num_attention_heads);
  const total = (count) =>
    config.vocab_size * width + layers * (attention + count * 3 * width * config.intermediate_size);
  return total(config.num_experts_per_tok) / total(experts);
}

/** `type` is "F16", or one of llama-quantize's. */
export function gguf(size, type) {
  return artifact(`models/${size}-${type}.gguf`, (path) => {
    if (type.endsWith("-expanded")) {
      execute(llamaTool("llama-quantize"), ["--allow-requantize", gguf(size, type.split("-")[0]), path, "F16"]);
      return;
    }
    if (type === "F16") {
      python(join(llamaSource(), "convert_hf_to_gguf.py"), snapshot(size), "--outtype", "f16", "--outfile", path);
      return;
    }
    const source = gguf(size, "F16");
    execute(llamaTool("llama-quantize"), [source, path, type]);
    // Gigabytes that no row reads.
    if (size === "1.7B" || size === "granite") rmSync(source);
  });
}

/** Without the header and the vocabulary. */
export function ggufTensorBytes(size, type) {
  const program = "import gguf, sys; print(sum(t.n_bytes for t in gguf.GGUFReader(sys.argv[1]).tensors))";
  return cachedValue(`models/${size}-${type}-bytes`, () => Number(python("-c", program, gguf(size, type))));
}

/** A 4-bit checkpoint as mlx-lm writes it by default. */
export function mlxCheckpoint(size) {
  return artifact(`models/${size}-mlx-4bit`, (folder) => {
    python("-m", "mlx_lm", "convert", "--hf-path", snapshot(size), "--mlx-path", folder, "--quantize", "--q-bits", 4);
  });
}

/** What `quantize: 4` would make at each load. */
export function converted(size) {
  return artifact(`models/${size}-4bit`, (folder) => {
    execute(process.execPath, [benchFile("../dist/cli/main.js"), "convert", snapshot(size), folder, "--quantize", 4]);
  });
}
