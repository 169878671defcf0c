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

/** `size` is "135M", "360M" or "1.7B", here and below. */
export const snapshot = (size) => hubSnapshot(`HuggingFaceTB/SmolLM2-${size}-Instruct`);

/** Keys and values of one token, in f16. */
export function kvBytesPerToken(size) {
  const config = cachedValue(`models/${size}-config`, () =>
    JSON.parse(readFileSync(join(snapshot(size), "config.json"), "utf8")),
  );
  const headDim = config.hidden_size / config.num_attention_heads;
  return 2 * config.num_hidden_layers * config.num_key_value_heads * headDim * 2;
}

/** `type` is "F16", or one of llama-quantize's. */
export function gguf(size, type) {
  return artifact(`models/${size}-${type}.gguf`, (path) => {
    if (type === "F16") {
      python(join(llamaSource(), "convert_hf_to_gguf.py"), snapshot(size), "--outtype", "f16", "--outfile", path);
      return;
    }
    const source = gguf(size, "F16");
    execute(llamaTool("llama-quantize"), [source, path, type]);
    // 3.4 GB that no row reads.
    if (size === "1.7B") rmSync(source);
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
