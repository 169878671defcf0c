import { rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type HubOptions, loadModel, Tensor } from "../../lib/index.js";
import { failure, SMOLLM } from "../support.js";
import { allLogits, checkpoint, configOf, editWeights, newFolder, open } from "./support.js";

const tokens = Uint32Array.from({ length: 40 }, (_, i) => 7 * i);
const logitsOf = async (folder: string) => allLogits(await open(folder), tokens);
const configured = (config: object, name = "llama-f32") => checkpoint(name, { "config.json": config });
const expectRefusal = (folder: string, code: string, message: string | RegExp) =>
  expect(open(folder)).rejects.toMatchObject(failure(code, message));

const SHARD = "model-00002-of-00003.safetensors";

describe("damaged files are named", () => {
  test.each([-1, -10_000, 100, 4, 0])("a shard that is cut at %i", async (at) => {
    const folder = checkpoint("llama-f16");
    truncateSync(join(folder, SHARD), at < 0 ? statSync(join(folder, SHARD)).size + at : at);
    await expectRefusal(folder, "INVALID_MODEL", SHARD);
  });

  test.each<[string, string | null | object, string | RegExp]>([
    [SHARD, null, SHARD],
    [SHARD, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", /00002.*LFS/],
    [SHARD, "<!doctype html><title>Sign in</title>", SHARD],
    ["model.safetensors.index.json", "{", "index.json"],
    ["model.safetensors.index.json", { weight_map: { x: "../model.safetensors" } }, "outside"],
    ["config.json", null, "config.json"],
    ["config.json", "", "config.json"],
    ["config.json", "[]", "config.json"],
    ["config.json", "[".repeat(100_000), "config.json"],
    ["tokenizer.json", null, "tokenizer.json"],
    ["tokenizer.json", "{}", "tokenizer.json"],
    ["generation_config.json", "{", "generation_config.json"],
    ["generation_config.json", { top_p: 7 }, /generation_config.json.*top_p/],
  ])("%s (%#)", (file, content, message) =>
    expectRefusal(checkpoint("llama-f16", { [file]: content }), "INVALID_MODEL", message),
  );

  test("a folder without weights, an empty one, and none", async () => {
    await expectRefusal(checkpoint("llama-f32", { "model.safetensors": null }), "INVALID_MODEL", "safetensors");
    await expectRefusal(newFolder(), "INVALID_MODEL", "config.json");
    await expectRefusal(join(newFolder(), "absent"), "NOT_FOUND", "absent");
  });
});

describe("a config", () => {
  test.each([
    [{ model_type: "mamba" }, /mamba.*llama/],
    [{ rope_scaling: { rope_type: "spiral" } }, "spiral"],
    [{ rope_parameters: { rope_type: "spiral" } }, "spiral"],
    [{ partial_rotary_factor: 0.5 }, "partial_rotary_factor"],
    [{ hidden_act: "relu2" }, "relu2"],
    [{ layer_types: ["full_attention", "linear_attention"] }, "linear_attention"],
    [{ quantization_config: { quant_method: "gptq", bits: 4 } }, "gptq"],
    [{ quantization_config: { quant_method: "bitsandbytes" } }, "bitsandbytes"],
    [{ quantization: { mode: "mxfp6", bits: 6, group_size: 32 } }, "mxfp6"],
    [{ quantization: { bits: 7, group_size: 64 } }, "7 bits"],
  ])("with %j is unsupported", (config, message) => expectRefusal(configured(config), "UNSUPPORTED", message));

  test.each([
    [{ model_type: undefined }, "model_type"],
    [{ layer_types: ["full_attention", "sliding_attention"] }, "sliding_window"],
    [{ model_type: "qwen3", head_dim: 16 }, "q_norm"],
    [{ vocab_size: 300 }, /embed_tokens.*301.*300/],
    [{ intermediate_size: 64 }, /mlp.*shape/],
    [{ num_key_value_heads: 4 }, /_proj.*shape/],
    [{ num_key_value_heads: 3 }, "heads"],
    [{ num_hidden_layers: 3 }, /lacks.*layers\.2/],
    [{ num_hidden_layers: 1 }, /layers\.1.*no place/],
    [{ attention_bias: true }, "bias"],
    [{ vocab_size: 2 ** 22, hidden_size: 2 ** 20, head_dim: 16, num_hidden_layers: 1024 }, "shape"],
    [{ rope_scaling: { type: "longrope" } }, "short_factor"],
    [{ rope_theta: 0 }, "rope_theta"],
    [{ rms_norm_eps: -1 }, "rms_norm_eps"],
    [{ rope_scaling: { type: "linear" } }, "factor"],
  ])("with %j does not fit", (config, message) => expectRefusal(configured(config), "INVALID_MODEL", message));

  test.each(["hidden_size", "num_hidden_layers", "num_attention_heads", "vocab_size", "max_position_embeddings"])(
    "with an absurd %s is refused",
    async (key) => {
      const refuse = (value: unknown) => expectRefusal(configured({ [key]: value }), "INVALID_MODEL", key);
      await Promise.all([0, -1, 2.5, 2 ** 32 + 64, 1e300, "64"].map(refuse));
    },
  );

  test.each([
    [{ quantization: { bits: 8, group_size: 64 } }, "8 bits"],
    [{ quantization: { bits: 4, group_size: 32 } }, "groups of 32"],
    [{ quantization: undefined, quantization_config: undefined }, "quantized"],
  ])("with %j does not fit 4-bit weights", (config, message) =>
    expectRefusal(configured(config, "llama-q4"), "INVALID_MODEL", message),
  );

  test("may have a BOM, CRLF, and Python's Infinity and NaN", async () => {
    const odd = (config: object) =>
      `\ufeff${JSON.stringify(config, null, 2).replace("{", '{"x": [Infinity, -Infinity, NaN],').replaceAll("\n", "\r\n")}`;
    const files = { "config.json": odd(configOf("llama-f32")), "generation_config.json": odd({ do_sample: false }) };
    expect(await logitsOf(checkpoint("llama-f32", files))).toEqual(await logitsOf(checkpoint("llama-f32")));
  });

  test.each(["qwen3-bf16", "qwen3-rope-yarn"])("of %s may spell its RoPE either way", async (name) => {
    const { rope_theta, ...scaling } = configOf(name).rope_parameters;
    const rope_scaling = scaling.rope_type === "default" ? null : scaling;
    const older = configured({ rope_parameters: undefined, rope_theta, rope_scaling }, name);
    expect(await logitsOf(older)).toEqual(await logitsOf(checkpoint(name)));
  });
});

describe("tensors", () => {
  const NAME = "model.layers.1.mlp.up_proj.weight";
  const edited = (edit: Parameters<typeof editWeights>[1]) => editWeights(checkpoint("llama-f32"), edit);

  test("that are missing, stray, transposed or of a wrong type are named", async () => {
    const missing = await edited(({ [NAME]: _, ...rest }) => rest);
    const stray = await edited((all) => ({ ...all, "model.extra.weight": Tensor.from([1]) }));
    const transposed = await edited((all) => ({ ...all, [NAME]: (all[NAME] as Tensor).transpose() }));
    const integers = await edited((all) => ({ ...all, [NAME]: (all[NAME] as Tensor).astype("int32") }));
    for (const folder of [missing, transposed, integers]) await expectRefusal(folder, "INVALID_MODEL", NAME);
    await expectRefusal(stray, "INVALID_MODEL", "model.extra.weight");
  });

  test("that older versions of transformers saved are passed over", async () => {
    const old = await edited((all) => ({ ...all, "model.layers.0.self_attn.rotary_emb.inv_freq": Tensor.from([1]) }));
    expect(await logitsOf(old)).toEqual(await logitsOf(checkpoint("llama-f32")));
  });

  test.each([
    ["language_model.model.", "language_model.model."],
    ["language_model.model.", "model."],
    ["model.language_model.", "model.language_model."],
    ["", ""],
  ])("may start with %j, with overrides of the quantization that start with %j", async (prefix, keyPrefix) => {
    const rename = <T>(entries: Record<string, T>, to: string) =>
      Object.fromEntries(
        Object.entries(entries).map(([name, value]) => [
          name.replace(/^model\./, to).replace(/^lm_head/, `${to.startsWith("language") ? "language_model." : ""}$&`),
          value,
        ]),
      );
    const quantization = rename(configOf("qwen3-mixed").quantization, keyPrefix);
    const folder = await editWeights(configured({ quantization }, "qwen3-mixed"), (all) => rename(all, prefix));
    rmSync(join(folder, "model.safetensors.index.json"));
    expect(await logitsOf(folder)).toEqual(await logitsOf(checkpoint("qwen3-mixed")));
  });
});

test("a loaded model no longer needs its files", async () => {
  const folder = checkpoint("llama-f32");
  const model = await open(folder);
  truncateSync(join(folder, "model.safetensors"));
  rmSync(folder, { recursive: true });
  expect(await allLogits(model, tokens)).toEqual(await logitsOf(checkpoint("llama-f32")));
});

describe("while loading", () => {
  type Progress = Parameters<NonNullable<HubOptions["onProgress"]>>[0];

  test("progress rises to its total", async () => {
    const events: Progress[] = [];
    await open(SMOLLM, { onProgress: (progress) => void (progress.phase === "load" && events.push(progress)) });
    const loaded = events.map(({ loadedBytes }) => loadedBytes);
    expect(loaded.length).toBeGreaterThan(3);
    expect(loaded).toEqual([...loaded].sort((a, b) => a - b));
    expect(new Set(events.map(({ totalBytes }) => totalBytes))).toEqual(new Set(loaded.slice(-1)));
    expect((loaded.at(-1) as number) / 269e6).toBeCloseTo(1, 2);
  });

  test.each([
    ["the first slice of many", () => SMOLLM],
    ["the last slice", () => checkpoint("llama-f32")],
  ])("an abort, or an error from onProgress, at %s is the rejection", async (_, source) => {
    const reason = new Error("mine");
    const controller = new AbortController();
    const raise = () => {
      throw reason;
    };
    for (const [react, signal] of [[() => controller.abort(reason), controller.signal], [raise]] as const) {
      let calls = 0;
      const onProgress = ({ phase }: Progress) => void (phase === "load" && ++calls && react());
      await expect(loadModel(source(), { signal, onProgress })).rejects.toBe(reason);
      expect(await logitsOf(checkpoint("llama-f32"))).toHaveLength(tokens.length);
      expect(calls).toBe(1);
    }
  });

  test("the signal has no hold on the model afterwards", async () => {
    const controller = new AbortController();
    const model = await open(checkpoint("llama-f32"), { signal: controller.signal });
    controller.abort();
    expect((await model.generate("Hi", { maxTokens: 2, ignoreEos: true })).tokens).toHaveLength(2);
  });
});
