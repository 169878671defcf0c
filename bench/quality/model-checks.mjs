// Real checkpoints against transformers, and what `convert` writes against its source and against mlx-lm.
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { megabytes } from "../markdown.mjs";
import { hubSnapshot, snapshot } from "../setup/models.mjs";
import { python } from "../setup/python.mjs";
import { benchFile } from "../setup/workspace.mjs";
import { corpus, readFloats, WINDOW } from "./references.mjs";
import { allLogits, meanDivergence } from "./scores.mjs";

const QUESTION = "Explain in three sentences why the sky is blue.";
const FIXTURES = benchFile("../test/fixtures/models");
/** The float16 cache is all that differs. */
const FLOAT_KL_LIMIT = 1e-4;

async function inFolder(work) {
  const folder = mkdtempSync(join(tmpdir(), "mlx-inference-bench-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

async function divergenceOf(source, windows, threads) {
  const model = await (await import("mlx-inference")).loadModel(source, { threads, device: "cpu" });
  return meanDivergence(model, windows).finally(() => model.dispose());
}

/** The reference is made afresh, since a template may hold today's date. */
function likeTransformers(id, { threads }) {
  const source = hubSnapshot(id);
  async function judge(folder) {
    python(benchFile("quality/real_logits.py"), source, QUESTION, folder);
    const { prompt, tokens } = JSON.parse(readFileSync(join(folder, "reply.json"), "utf8"));
    const model = await (await import("mlx-inference")).loadModel(source, { threads, device: "cpu" });
    const options = { temperature: 0, repetitionPenalty: 1, ignoreEos: true, maxTokens: tokens.length };
    const ours = [...(await model.tokenize(QUESTION)), ...(await model.generate(QUESTION, options)).tokens];
    const ids = [...prompt, ...tokens];
    const wrong = ids.filter((token, i) => ours[i] !== token).length;
    const kl = await meanDivergence(model, [{ ids, logits: readFloats(join(folder, "logits.f32")) }]);
    await model.dispose();
    return [
      { measure: `tokens of prompt and reply that differ, of ${ids.length}`, ours: wrong, limit: 0, met: wrong === 0 },
      { measure: "mean KL", ours: kl.toPrecision(2), limit: FLOAT_KL_LIMIT, met: kl <= FLOAT_KL_LIMIT },
    ];
  }
  return { judge: () => inFolder(judge) };
}

const FORMATS = [
  ...[8, 6, 5, 4, 3, 2].map((bits) => ({ bits, mode: "affine" })),
  { bits: 4, mode: "mxfp4" },
  ...[4, 3, 2].map((bits) => ({ bits, mode: "trellis" })),
];

function sizeAgainstDivergence(size, { threads }) {
  const [source, text] = [snapshot(size), readFileSync(corpus(), "utf8")];
  async function judge(float) {
    const { convert } = await import("mlx-inference");
    const tokens = await float.tokenize(text, { raw: true });
    const windows = [0, WINDOW].map((start) => ({ ids: tokens.slice(start, start + WINDOW) }));
    for (const window of windows) window.logits = await allLogits(float, window.ids);
    const findings = [];
    for (const quantize of FORMATS) {
      await inFolder(async (folder) => {
        const started = performance.now();
        await convert(source, folder, { quantize, threads });
        const seconds = ((performance.now() - started) / 1000).toFixed(1);
        const bytes = megabytes(statSync(join(folder, "model.safetensors")).size);
        const kl = (await divergenceOf(folder, windows, threads)).toPrecision(2);
        findings.push({ measure: `${quantize.mode} ${quantize.bits}`, ours: `${bytes}, KL ${kl}, ${seconds} s` });
      });
    }
    return findings;
  }
  return { source, judge };
}

/** The float fixtures with weights of their own. */
function tinySources(parent) {
  const isFloat = (name) =>
    existsSync(join(FIXTURES, name, "model.safetensors")) &&
    !readFileSync(join(FIXTURES, name, "config.json"), "utf8").includes('"quantization"');
  return readdirSync(FIXTURES)
    .filter(isFloat)
    .map((name) => {
      for (const part of [name, "tokenizer"]) cpSync(join(FIXTURES, part), join(parent, name), { recursive: true });
      return { name, source: join(parent, name) };
    });
}

/** From mlx-lm's logits, or else its error. Stock MLX on our side too, so that only a misread file can show. */
async function againstMlxLm(folders, threads) {
  const ids = Array.from({ length: 12 }, (_, i) => 20 * i + 7);
  const errors = JSON.parse(python(benchFile("quality/mlx_lm_logits.py"), JSON.stringify(ids), ...folders));
  const results = [];
  process.env.MLX_INFERENCE_KERNELS = "mlx";
  for (const folder of folders) {
    const windows = () => [{ ids, logits: readFloats(join(folder, "mlx-lm.f32")) }];
    results.push(errors[folder]?.split("\n")[0] ?? (await divergenceOf(folder, windows(), threads)));
  }
  delete process.env.MLX_INFERENCE_KERNELS;
  return results.map((result) => ({ ours: result.toPrecision?.(2) ?? result, met: result <= FLOAT_KL_LIMIT }));
}

/** Some fixtures use settings that mlx-lm lacks. It cannot judge those, which shows before any conversion. */
function opensInMlxLm({ threads }) {
  async function judge(parent) {
    const { convert } = await import("mlx-inference");
    const tiny = tinySources(parent);
    const before = await againstMlxLm(
      tiny.map(({ source }) => source),
      threads,
    );
    const sources = [{ name: "SmolLM2-135M", source: snapshot("135M") }, ...tiny.filter((_, i) => before[i].met)];
    const cases = sources.flatMap((one) =>
      ["affine", "mxfp4"].map((mode) => ({ ...one, mode, folder: join(parent, `${one.name} ${mode}`) })),
    );
    for (const { source, folder, mode } of cases)
      await convert(source, folder, { quantize: { bits: 4, groupSize: 32, mode }, threads });
    const after = await againstMlxLm(
      cases.map(({ folder }) => folder),
      threads,
    );
    return [
      ...cases.map(({ name, mode }, i) => ({
        measure: `${name} ${mode}, mean KL`,
        limit: FLOAT_KL_LIMIT,
        ...after[i],
      })),
      ...tiny.flatMap(({ name }, i) =>
        before[i].met ? [] : { measure: `${name}, unconverted`, ours: before[i].ours },
      ),
    ];
  }
  return { judge: () => inFolder(judge) };
}

const REAL = [
  "ibm-granite/granite-3.1-1b-a400m-instruct",
  "allenai/OLMo-2-0425-1B-Instruct",
  "HuggingFaceTB/SmolLM3-3B",
];

export const MODEL_CHECKS = [
  ...REAL.map((id) => ({
    name: `${id.split("/")[1]} against transformers`,
    prepare: (settings) => likeTransformers(id, settings),
  })),
  { name: "convert, size against KL on SmolLM2-135M", prepare: (settings) => sizeAgainstDivergence("135M", settings) },
  { name: "convert, opened by mlx-lm", prepare: opensInMlxLm },
];
