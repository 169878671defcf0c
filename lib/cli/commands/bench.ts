import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathOf, resolveModel } from "../../hub/index.js";
import { loadEmbedder, loadModel, type Resource, systemInfo } from "../../index.js";
import { POOLINGS } from "../../retrieval/pooling.js";
import { checkKernels, usualKernels, withKernels } from "../bench/kernels.js";
import { type Plan, type Rate, timed } from "../bench/timing.js";
import { benchEmbedder, benchModel, DEFAULT_REPLIES } from "../bench/workloads.js";
import { defineCommand, flagName, pick, refuseExtra, requireModel, UsageError, type Values } from "../command.js";
import { choice, hubFlags, integer, loadFlags, text, toggle } from "../flags.js";
import { modelOptions, sizingFlags } from "../model-options.js";
import { withProgress } from "../progress-bar.js";
import { formatBytes, print } from "../terminal.js";

const flags = {
  promptTokens: integer("The length of the prompt (default 512), or of an embedder's texts (64)"),
  maxTokens: integer("The length of each reply (default 64)"),
  batch: integer("Replies at once (default 8), or texts in one call (64)"),
  runs: integer("Take the median of this many runs (default 3)"),
  kernels: text("names", "Time each of these values of MLX_INFERENCE_KERNELS (on a Mac's GPU, mlx,metal)"),
  json: toggle("Print the results as JSON, with every run"),
  pooling: choice(POOLINGS, "For an embedder that does not say how it pools"),
  ...sizingFlags,
};

type Settings = Values<typeof flags>;
type Row = [label: string, value: string];

const LIMITS = { promptTokens: 2 ** 24, maxTokens: 2 ** 24, batch: 256, runs: 1000 };
const NOT_FOR_EMBEDDERS = ["maxTokens", ...Object.keys(sizingFlags).filter((key) => !(key in loadFlags))];

function checkCounts(values: Settings): void {
  for (const [key, limit] of Object.entries(LIMITS)) {
    const value = values[key as keyof typeof LIMITS] ?? 1;
    if (value < 1 || value > limit) throw new UsageError(`--${flagName(key)} must be from 1 to ${limit}.`);
  }
}

function speed({ median, runs }: Rate, unit: string): string {
  const show = (rate: number) => rate.toFixed(rate < 100 ? 1 : 0);
  const range = runs.length > 1 ? ` (${show(Math.min(...runs))} to ${show(Math.max(...runs))})` : "";
  return `${show(median)} ${unit}${range}`;
}

async function loadAndMeasure<T extends Resource & { info: { device: string; weightBytes: number } }, Results>(
  load: () => Promise<T>,
  measure: (model: T) => Promise<Results>,
) {
  const { result: model, seconds: loadSeconds } = await timed(load);
  const { device, weightBytes } = model.info;
  return { device, weightBytes, loadSeconds, ...(await measure(model).finally(() => model.dispose())) };
}

async function ofModel(folder: string, values: Settings, plan: Plan, signal: AbortSignal) {
  // A reply to a made-up prompt repeats itself, which would flatter drafts.
  const { draft = false, ...options } = modelOptions({ ...values, noPrefixCache: true });
  const results = await loadAndMeasure(
    () => loadModel(folder, { ...options, draft, maxConcurrency: values.batch ?? DEFAULT_REPLIES, signal }),
    (model) => benchModel(model, values, plan, signal),
  );
  const { prefill, decode, batch } = results.tokensPerSecond;
  const rows: Row[] = [
    [`Prefill, ${results.promptTokens} tokens`, speed(prefill, "tok/s")],
    [`Decode, ${results.maxTokens} tokens`, speed(decode, "tok/s")],
    [`Decode, ${results.batch} at once`, speed(batch, "tok/s in all")],
    ["Peak memory, model", formatBytes(results.peakModelBytes)],
  ];
  return { results, rows };
}

async function ofEmbedder(folder: string, values: Settings, plan: Plan, signal: AbortSignal) {
  const idle = NOT_FOR_EMBEDDERS.find((key) => key in values);
  if (idle) throw new UsageError(`This model is an embedder, which has no use for --${flagName(idle)}. Leave it out.`);
  const results = await loadAndMeasure(
    () => loadEmbedder(folder, { ...pick(values, loadFlags), pooling: values.pooling, signal }),
    (embedder) => benchEmbedder(embedder, values, plan, signal),
  );
  const rows: Row[] = [
    ["Each text", `${results.promptTokens} tokens`],
    ["One at a time", speed(results.textsPerSecond.single, "texts/s")],
    [`${results.batch} in one call`, speed(results.textsPerSecond.batch, "texts/s")],
  ];
  return { results, rows };
}

function tableOf(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("   ");
  return rows.map((row) => `${line(row).trimEnd()}\n`).join("");
}

export const bench = defineCommand({
  usage: "<model>",
  summary: "Measure a language model or an embedder on this machine",
  details: "Speeds are medians after a warm-up, with the prefix cache off.",
  flags,
  async run([name, ...extra], values, signal) {
    const model = requireModel(name);
    refuseExtra(extra);
    checkCounts(values);
    const system = await systemInfo();
    const onCpu = values.device === "cpu";
    const sets =
      values.kernels === undefined
        ? usualKernels(system, onCpu)
        : await checkKernels(values.kernels.split(","), system, onCpu);
    const place = await withProgress((onProgress) =>
      resolveModel(model, { ...pick(values, hubFlags), onProgress, signal }),
    );
    const path = pathOf(place);
    const { runs = 3, threads = system.threads } = values;
    const onRound = (round: number) => print(process.stderr, round ? `Run ${round} of ${runs}\n` : "Warming up\n");
    const embeds = values.pooling || existsSync(join(path, "modules.json"));
    const columns = [];
    for (const kernels of sets) {
      if (sets.length > 1) print(process.stderr, `Kernels: ${kernels}\n`);
      const { results, rows } = await withKernels<Awaited<ReturnType<typeof ofModel | typeof ofEmbedder>>>(
        kernels,
        () => (embeds ? ofEmbedder : ofModel)(path, values, { runs, onRound }, signal),
      );
      const named: Row[] = kernels ? [["Kernels", kernels]] : [];
      const all: Row[] = [
        ["Device", results.device === "cpu" ? `cpu, ${threads} thread${threads === 1 ? "" : "s"}` : results.device],
        ...named,
        ["Weights", formatBytes(results.weightBytes)],
        ["Load", `${results.loadSeconds.toFixed(2)} s`],
        ...rows,
      ];
      columns.push({ results: { ...(kernels ? { kernels } : {}), ...results }, rows: all });
    }
    const peakProcessBytes = 1024 * process.resourceUsage().maxRSS;
    if (values.json) {
      const [first, ...others] = columns.map(({ results }) => results);
      return print(
        process.stdout,
        `${JSON.stringify({ model, threads, ...first, others, peakProcessBytes }, null, 2)}\n`,
      );
    }
    const cells = columns.map(({ rows }) => rows);
    const table = (cells[0] ?? []).map(([label], i) => [`${label}:`, ...cells.map((rows) => rows[i]?.[1] ?? "")]);
    table.push(["Peak memory, process:", formatBytes(peakProcessBytes)]);
    const advice = sets.length > 1 ? "Set MLX_INFERENCE_KERNELS to the kernels that are faster at your work.\n" : "";
    print(process.stdout, `${model}\n${tableOf(table)}${advice}`);
  },
});
