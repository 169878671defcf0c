import { cp, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buildFolder } from "./build-folder.js";
import { absolutePath, checkOptions, invalid } from "./checks.js";
import { withQuantization } from "./convert-config.js";
import { type HubOptions, hubRules, type LoadProgress, resolveSource, type Source } from "./hub/index.js";
import { loadRules, type Quantize } from "./model/load-options.js";
import { weightsSpec } from "./model/spec.js";
import { readText } from "./model-files.js";
import { requireAddon, runJob } from "./native.js";

export interface ConvertOptions extends HubOptions {
  /** As for `loadModel`. */
  quantize: Quantize;
  /** Default: the physical cores that the process may use. */
  threads?: number | undefined;
}

const rules = { ...hubRules, quantize: loadRules.quantize, threads: loadRules.threads };

/** What is copied as it is. */
const COMPANIONS = [
  /^(tokenizer|vocab|merges|added_tokens|special_tokens_map)[._]|\.(model|tiktoken)$/,
  /^(chat_template\.|additional_chat_templates$)/,
  /^(generation|kv|\w*processor)_config\.json$/,
  /^(modules|sentence_bert_config|config_sentence_transformers)\.json$|^[1-9]\d*_[A-Z]\w+$/,
  /^mtp$/,
  /^(LICEN[CS]E|NOTICE)\b/,
];

/**
 * Writes a quantized copy of a float language model in a new or empty folder, which appears whole or not at all. Its
 * progress has the phase "load". mlx-lm opens the affine and mxfp4 kinds too.
 */
export async function convert(source: Source, destination: string, options: ConvertOptions): Promise<void> {
  const checked = checkOptions(options, rules, "convert");
  if (!checked.quantize) throw invalid("quantize", "given to convert, such as { quantize: 4 }", undefined);
  const { signal = new AbortController().signal, onProgress } = checked;
  const target = absolutePath(destination, "destination");
  signal.throwIfAborted();
  requireAddon();
  await buildFolder(target, signal, async (draft) => {
    const folder = await resolveSource(source, checked);
    const quantization = await runJob<string, Omit<LoadProgress, "phase">>(
      (addon, address) => addon.convert(...address, weightsSpec(folder, checked), draft),
      { signal, onProgress: (bytes) => onProgress?.({ phase: "load", ...bytes }) },
    );
    const config = (await readText(join(folder, "config.json"))) ?? "";
    await writeFile(join(draft, "config.json"), withQuantization(config, quantization));
    for (const name of await readdir(folder)) {
      if (!COMPANIONS.some((pattern) => pattern.test(name))) continue;
      await cp(join(folder, name), join(draft, name), { recursive: true, dereference: true });
    }
  });
}
