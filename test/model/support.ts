import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, onTestFinished, vi } from "vitest";
import { loadModel, type Model, type ModelOptions, type ReplyEvent, type Session, Tensor } from "../../lib/index.js";
import { ROOT } from "../support.js";

/** Written by scripts/oracles/checkpoints.py. */
const FIXTURES = join(ROOT, "test/fixtures/models");
export const CHECKPOINTS = readdirSync(FIXTURES).filter((name) => existsSync(join(FIXTURES, name, "config.json")));
export const VOCAB = 301;
export const EOS = 295;
/** Values of MLX_INFERENCE_KERNELS. "mlx" is the path that GPUs take. */
export const KERNELS = ["", "portable", "mlx"];

const scratch = mkdtempSync(join(tmpdir(), "mlx-inference-"));
afterAll(() => rmSync(scratch, { recursive: true }));
export const newFolder = () => mkdtempSync(join(scratch, "folder-"));

export const configOf = (name: string) => JSON.parse(readFileSync(join(FIXTURES, name, "config.json"), "utf8"));

/** A loadable copy of a tiny checkpoint. A file is replaced by text, removed by null, or merged with an object. */
export function checkpoint(name: string, files: Record<string, string | null | object> = {}): string {
  const folder = newFolder();
  const base = join(FIXTURES, name, "base");
  for (const part of [...(existsSync(base) ? [readFileSync(base, "utf8")] : []), name, "tokenizer"]) {
    cpSync(join(FIXTURES, part), folder, { recursive: true });
  }
  for (const [file, change] of Object.entries(files)) {
    const path = join(folder, file);
    const present = () => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {});
    if (change === null) rmSync(path);
    else writeFileSync(path, typeof change === "string" ? change : JSON.stringify({ ...present(), ...change }));
  }
  return folder;
}

type Weights = Record<string, Tensor>;

export async function editWeights(folder: string, edit: (weights: Weights) => Weights | Promise<Weights>) {
  const path = join(folder, "model.safetensors");
  await Tensor.save(path, await edit(await Tensor.load(path)));
  return folder;
}

/** Room for a generation that does not end by itself while a test runs. */
export const roomy = () => checkpoint("llama-f32", { "config.json": { max_position_embeddings: 200_000 } });
export const ENDLESS = { ignoreEos: true } as const;

export async function referenceOf(name: string) {
  const tensors = await Tensor.load(join(FIXTURES, name, "expected.safetensors"));
  const read = async (key: string) => Array.from(await (tensors[key] as Tensor).data());
  const logits = rowsOf(Float32Array.from(await read("logits")), VOCAB);
  const tokens = Uint32Array.from(await read("tokens"));
  return { tokens, logits, positions: await read("positions"), greedy: await read("greedy") };
}

export async function load(source: string, { kernels, ...options }: ModelOptions & { kernels?: string } = {}) {
  if (!kernels) return loadModel(source, options);
  vi.stubEnv("MLX_INFERENCE_KERNELS", kernels);
  return loadModel(source, options).finally(() => vi.unstubAllEnvs());
}

/** A model for the running test. */
export async function open(...args: Parameters<typeof load>): Promise<Model> {
  const model = await load(...args);
  onTestFinished(() => model.dispose());
  return model;
}

/** A model for the whole file. */
export async function share(...args: Parameters<typeof load>): Promise<Model> {
  const model = await load(...args);
  afterAll(() => model.dispose());
  return model;
}

function rowsOf(values: Float32Array, width: number): Float32Array[] {
  return Array.from({ length: values.length / width }, (_, row) => values.subarray(row * width, (row + 1) * width));
}

export async function lastLogits(session: Session, tokens: ArrayLike<number>): Promise<Float32Array> {
  return (await (await session.forward(tokens)).data()) as Float32Array;
}

/** A row for each token, from a new session that is given `chunk` tokens at a time. */
export async function allLogits(model: Model, tokens: Uint32Array, chunk = tokens.length): Promise<Float32Array[]> {
  const session = model.session();
  const rows: Float32Array[] = [];
  for (let start = 0; start < tokens.length; start += chunk) {
    const logits = await session.forward(tokens.subarray(start, start + chunk), { logits: "all" });
    rows.push(...rowsOf((await logits.data()) as Float32Array, model.info.vocabSize));
    logits.dispose();
  }
  await session.dispose();
  return rows;
}

type Row = Float32Array | number[];

/** The root mean square of the differences, as a share of that of `expected`. */
export function relativeError(actual: Row[], expected: Row[]): number {
  const [got, wanted] = [actual, expected].map((rows) => rows.flatMap((row) => [...row])) as [number[], number[]];
  if (got.length !== wanted.length) return NaN;
  const norm = (values: number[]) => Math.sqrt(values.reduce((sum, x) => sum + x * x, 0));
  return norm(got.map((x, i) => x - (wanted[i] as number))) / norm(wanted);
}

/** Token ids, likeliest first. */
export const ranked = (row: Row) => [...row.keys()].sort((a, b) => (row[b] as number) - (row[a] as number));

export function logSoftmax(row: Row): number[] {
  const normaliser = Math.log([...row].reduce((sum, x) => sum + Math.exp(x), 0));
  return Array.from(row, (x) => x - normaliser);
}

export async function collect(stream: AsyncIterable<ReplyEvent>) {
  const events: ReplyEvent[] = [];
  for await (const event of stream) events.push(event);
  const last = events.at(-1);
  if (last?.type !== "finish") throw new Error("The stream ended without a finish event.");
  return { events, texts: events.filter((event) => event.type === "text"), reply: last.reply };
}

/** Reads a stream up to its first text, and leaves it running. */
export async function begin(stream: AsyncIterable<ReplyEvent>): Promise<AsyncIterator<ReplyEvent>> {
  const reader = stream[Symbol.asyncIterator]();
  while ((await reader.next()).value.type !== "text");
  return reader;
}

export async function drain(reader: AsyncIterator<ReplyEvent>): Promise<void> {
  while (!(await reader.next()).done);
}

/** Options under which a tiny model writes exactly this text, whose tokens must all differ, and then ends its turn. */
export async function dictate(model: Model, text: string) {
  const tokens = [...(await model.tokenize(text, { raw: true })), EOS];
  // Once drawn, a token's bias shrinks a hundredfold. The prompt must therefore hold none of them.
  const logitBias = Object.fromEntries(tokens.map((token, i) => [token, 10_000 - 100 * i]));
  return { logitBias, repetitionPenalty: 100, maxTokens: tokens.length };
}
