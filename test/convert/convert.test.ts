import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { withQuantization } from "../../lib/convert-config.js";
import { convert, type LoadProgress, type Quantize, Tensor } from "../../lib/index.js";
import { cli } from "../cli/support.js";
import { MODELS } from "../gguf/support.js";
import { cleanExit } from "../model/child.js";
import {
  allLogits,
  CHECKPOINTS,
  checkpoint,
  configOf,
  editWeights,
  newFolder,
  open,
  relativeError,
} from "../model/support.js";
import { idsOf } from "../serving/support.js";
import { failure, seeded } from "../support.js";

const CPU = { device: "cpu", threads: 1 } as const;
const TOKENS = idsOf(1, 24);

async function converted(source: string, quantize: Quantize): Promise<string> {
  const folder = join(newFolder(), "converted");
  await convert(source, folder, { quantize, threads: 1 });
  return folder;
}

const logitsOf = async (source: string, quantize?: Quantize) =>
  allLogits(await open(source, { ...CPU, quantize }), TOKENS);
const tensorsIn = (folder: string) => Tensor.load(join(folder, "model.safetensors"));
const configIn = (folder: string) => JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));

// Loading makes float16 scales, and converting those of the source's type.
const halved = (name: string) =>
  editWeights(checkpoint(name), (weights) =>
    Object.fromEntries(Object.entries(weights).map(([key, tensor]) => [key, tensor.astype("float16")])),
  );

const isFloat = (name: string) => !configOf(name).quantization && !configOf(name).quantization_config;
test.each(CHECKPOINTS.filter((name) => isFloat(name) && !/rope|sliding|f16$/.test(name)))(
  "%s converts to what loading would make",
  async (name) => {
    const [source, quantize] = [await halved(name), { bits: 6, groupSize: 32 }];
    expect(await logitsOf(await converted(source, quantize))).toEqual(await logitsOf(source, quantize));
  },
);

test.each(["granitemoe", "mixtral", "qwen3_moe", "gpt_oss", "deepseek_v3", "phi3"])(
  "%s gets the modules that mlx-lm gives it",
  async (name) => {
    const modules = async (folder: string) => {
      const names = Object.keys(await tensorsIn(folder)).filter((one) => !/\.(scales|biases)$|^lm_head/.test(one));
      return new Set(names.map((one) => one.replace(/\d+/, "N")));
    };
    expect(await modules(await converted(checkpoint(name), 4))).toEqual(await modules(checkpoint(`${name}-q4`)));
  },
);

test.each([2, 3, 4, 5, 6, 8].map((bits) => ({ bits, groupSize: 32 })))(
  "%j holds what loading would make",
  async (quantize) => {
    const source = checkpoint("llama-f16");
    expect(await logitsOf(await converted(source, quantize))).toEqual(await logitsOf(source, quantize));
  },
);

test("MLX reads the codes by the config's widths, and sensitive matrices have more bits", async () => {
  const source = checkpoint("qwen3-bf16");
  const folder = await converted(source, { bits: 4, groupSize: 32 });
  const [floats, coded, { quantization }] = [await tensorsIn(source), await tensorsIn(folder), configIn(folder)];
  expect(quantization).toMatchObject({ bits: 4, group_size: 32, "model.layers.0.self_attn.v_proj": { bits: 6 } });
  const modules = Object.keys(coded).flatMap((name) => name.match(/.*(?=\.scales$)/) ?? []);
  expect(modules.length).toBeGreaterThan(14);
  for (const module of modules) {
    const { bits, group_size } = quantization[module] ?? quantization;
    const [codes, scales, biases] = ["weight", "scales", "biases"].map((part) => coded[`${module}.${part}`]);
    expect(scales.dtype).toBe("bfloat16");
    const values = async (tensor: Tensor) => [Array.from(await tensor.astype("float32").data())];
    const error = relativeError(
      await values(codes.dequantize(scales, biases, group_size, bits)),
      await values(floats[`${module}.weight`]),
    );
    // A group of 32 normal values spans about 4.2 deviations, and rounding errs by a step over √12.
    expect(error, module).toBeLessThan((1.2 * 4.2) / (2 ** bits - 1) / Math.sqrt(12));
  }
});

test("mxfp4 holds what loading would make", async () => {
  const [source, quantize] = [checkpoint("llama-f16"), { bits: 4, mode: "mxfp4" }] as const;
  const folder = await converted(source, quantize);
  expect(configIn(folder).quantization).toMatchObject({ mode: "mxfp4", bits: 4, group_size: 32 });
  expect(await logitsOf(folder)).toEqual(await logitsOf(source, quantize));
});

describe("the trellis", () => {
  /** With an MLP of 256, whose first matrices are coded along their outputs and whose last along its inputs. */
  function widened(name: string): Promise<string> {
    const { hidden_size: width } = configOf(name);
    const { below } = seeded(5);
    const normal = () => Array.from({ length: 12 }, () => below(1000) / 1000 - 0.5).reduce((a, b) => a + b);
    const matrix = (rows: number, columns: number) =>
      Tensor.from(
        Float32Array.from({ length: rows * columns }, () => normal() / Math.sqrt(columns)),
        [rows, columns],
      );
    const shapes = { gate_up_proj: [512, width], _proj: [256, width] };
    return editWeights(checkpoint(name, { "config.json": { intermediate_size: 256 } }), (weights) => {
      for (const key of Object.keys(weights).filter((one) => /mlp.*weight/.test(one))) {
        const [rows, columns] = key.includes("down")
          ? [width, 256]
          : shapes[key.includes("gate_up") ? "gate_up_proj" : "_proj"];
        weights[key] = matrix(rows, columns);
      }
      return weights;
    });
  }

  test("is written on both axes, and is as close as the one made while loading", async () => {
    const [source, quantize] = [await widened("mistral"), { bits: 3, mode: "trellis" }] as const;
    const folder = await converted(source, quantize);
    const entry = (axis: number) => ({
      group_size: 256,
      bits: 3,
      mode: "trellis",
      trellis: { L: 12, code: "1mad", axis },
    });
    expect(configIn(folder).quantization).toMatchObject({
      mode: "affine",
      "model.layers.0.mlp.gate_proj": entry(0),
      "model.layers.0.mlp.down_proj": entry(1),
    });
    const exact = await logitsOf(source);
    const loaded = relativeError(await logitsOf(source, quantize), exact);
    expect(relativeError(await logitsOf(folder), exact)).toBeLessThan(1.2 * loaded);
    expect(loaded).toBeLessThan(0.5);
  });

  test("leaves a fused matrix affine, if its rings would cross the cut", async () => {
    const folder = await converted(await widened("phi3"), { bits: 4, mode: "trellis" });
    const { quantization } = configIn(folder);
    expect(quantization["model.layers.0.mlp.gate_up_proj"] ?? quantization).toMatchObject({ mode: "affine", bits: 4 });
    expect(quantization["model.layers.0.mlp.down_proj"]).toMatchObject({ mode: "trellis" });
    expect(await logitsOf(folder)).toHaveLength(TOKENS.length);
  });
});

test("the towers, the tokenizer and the template are kept, and progress ends whole", async () => {
  const [source, folder] = [checkpoint("qwen3_5-multimodal", { LICENSE: "Terms", "notes.txt": "" }), newFolder()];
  const reports: LoadProgress[] = [];
  await convert(source, folder, { quantize: 4, onProgress: (report) => reports.push(report) });
  const others = ["notes.txt", "expected.safetensors", "base"];
  expect(readdirSync(folder)).toEqual(readdirSync(source).filter((name) => !others.includes(name)));
  const [before, after] = [await tensorsIn(source), await tensorsIn(folder)];
  const towers = Object.keys(before).filter((name) => /visual|mtp/.test(name));
  expect(towers).not.toEqual([]);
  for (const name of towers) expect(await after[name].data()).toEqual(await before[name].data());
  expect(reports.at(-1)?.loadedBytes).toBe(reports.at(-1)?.totalBytes);
});

test("a config keeps its own text", () => {
  const config = '{"a": Infinity, "quantization_config": {"x": "},"}, "b": [1.0, {"quantization": 1}]}';
  const entry = '{\n    "bits": 4\n  }';
  expect(withQuantization(config, '{"bits":4}')).toBe(
    `{"a": Infinity, "b": [1.0, {"quantization": 1}],\n  "quantization": ${entry},\n  "quantization_config": ${entry}\n}\n`,
  );
});

describe("nothing is left", () => {
  const cut = checkpoint("llama-f32");
  truncateSync(join(cut, "model.safetensors"), 20_000);

  test.each([
    [checkpoint("llama-q4"), { quantize: 4 }, "INVALID_ARGUMENT", "already quantized"],
    [join(MODELS, "granite"), { quantize: 4 }, "UNSUPPORTED", "GGUF"],
    [checkpoint("llama-f16"), {}, "INVALID_ARGUMENT", "quantize"],
    [checkpoint("llama-f16"), { quantize: 4, device: "cpu" }, "INVALID_ARGUMENT", "device"],
    [checkpoint("llama-f16"), { quantize: { bits: 3, mode: "trellis" } }, "UNSUPPORTED", "multiple of 256"],
    [checkpoint("llama-f16", { "config.json": { model_type: "bert" } }), { quantize: 4 }, "UNSUPPORTED", "bert"],
    [cut, { quantize: 4 }, "INVALID_MODEL", "truncated"],
  ])("by refusal %#", async (source, options, code, message) => {
    const parent = newFolder();
    await expect(convert(source, join(parent, "out"), options as never)).rejects.toMatchObject(failure(code, message));
    expect(readdirSync(parent)).toEqual([]);
  });

  test("by a cancelled call", async () => {
    const [parent, controller] = [newFolder(), new AbortController()];
    const options = { quantize: 4, signal: controller.signal, onProgress: () => controller.abort() } as const;
    await expect(convert(checkpoint("llama-f16"), join(parent, "out"), options)).rejects.toMatchObject({
      name: "AbortError",
    });
    expect(readdirSync(parent)).toEqual([]);
  });

  test("by a killed one, once it is run again", async () => {
    const parent = newFolder();
    mkdirSync(join(parent, ".out.building/draft"), { recursive: true });
    await convert(checkpoint("llama-f16"), join(parent, "out"), { quantize: 4 });
    expect(readdirSync(parent)).toEqual(["out"]);
  });
});

test("a folder that holds anything is left alone, and a link to an empty one is followed", async () => {
  const [source, taken, empty] = [checkpoint("llama-f16"), newFolder(), newFolder()];
  writeFileSync(join(taken, "mine"), "");
  for (const destination of [taken, source, join(taken, "mine")]) {
    await expect(convert(source, destination, { quantize: 4 })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "already exists"),
    );
  }
  symlinkSync(empty, join(taken, "link"));
  await convert(source, join(taken, "link"), { quantize: 4 });
  expect(existsSync(join(empty, "model.safetensors"))).toBe(true);
});

test("of two calls for one folder, one writes it", async () => {
  const [source, folder] = [checkpoint("llama-f16"), join(newFolder(), "out")];
  const calls = await Promise.allSettled([4, 8].map((bits) => convert(source, folder, { quantize: { bits } })));
  expect(calls.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
  expect(await logitsOf(folder)).toHaveLength(TOKENS.length);
});

test("the command", async () => {
  const [source, folder] = [checkpoint("llama-f16"), join(newFolder(), "out")];
  const outcome = await cli("convert", source, folder, "--quantize", "3", "--group-size", "32");
  expect(outcome).toEqual({ ...cleanExit(`${folder}\n`), stderr: expect.stringContaining("Converting") });
  expect(configIn(folder).quantization).toMatchObject({ bits: 3, group_size: 32 });
  expect(await cli("convert", source, `${folder}2`)).toMatchObject({ code: 2 });
});
