import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../errors.js";
import { InferenceError, type LoadOptions, loadModel, type Model } from "../../index.js";
import { referenceLogits } from "./reference.js";
import { type Format, SHAPE, seeded, spell, writeCheckpoint } from "./tiny-model.js";

// Bounds on the error of the logits, as a share of their size. A 16-bit cache rounds to 11 bits; a GPU's bfloat16
// activations, and the int8 inputs of a CPU's quantized products, round to about 8. A wrong kernel errs by far more.
const FINE = 0.01;
const COARSE = 0.05;

export const FORMATS: Record<string, Format & { limit: number }> = {
  float32: { dtype: "float32", limit: FINE },
  bfloat16: { dtype: "bfloat16", limit: COARSE },
  "8-bit": { dtype: "float16", bits: 8, limit: COARSE },
  "4-bit": { dtype: "float16", bits: 4, limit: COARSE },
};

/** Many rows and one row take different kernels, so a prompt is followed by single tokens. */
const STEPS = [48, 1, 1, 1, 1];
const TOKENS = seeded(2)(
  STEPS.reduce((sum, length) => sum + length),
  SHAPE.vocab,
);
const BATCH_LENGTHS = [1, 17, 40];

const size = (values: number[]) => Math.hypot(...values) / Math.sqrt(values.length);

/** The largest error of any step. */
async function logitError(model: Model, expected: number[][], signal: AbortSignal | undefined): Promise<number> {
  const session = model.session();
  let worst = 0;
  for (const length of STEPS) {
    const span = [session.length, session.length + length];
    const logits = await (await session.forward(TOKENS.slice(...span), { logits: "all", signal })).data();
    const wanted = expected.slice(...span).flat();
    worst = Math.max(worst, size(wanted.map((logit, i) => logit - Number(logits[i]))) / size(wanted));
  }
  return worst;
}

/** Through the tokenizer, a batch and the sampler, whose `topP` leaves only the best token. Rounding may swap near ties. */
async function drawsTheBest(model: Model, expected: number[][], limit: number, signal: AbortSignal | undefined) {
  const options = { raw: true, maxTokens: 1, temperature: 1, topP: 0.001, signal };
  const draw = async (length: number) => {
    const { tokens } = await model.generate(spell(TOKENS.slice(0, length)), options);
    const row = expected[length - 1] as number[];
    return Number(row[tokens[0] as number]) >= Math.max(...row) - 3 * limit * size(row);
  };
  return (await Promise.all(BATCH_LENGTHS.map(draw))).every(Boolean);
}

export async function compare(model: Model, expected: number[][], limit: number, signal?: AbortSignal) {
  const error = await logitError(model, expected, signal);
  const detail = `logits are ${Number((100 * error).toPrecision(2))}% off plain JavaScript's (limit ${100 * limit}%)`;
  if (!(error <= limit)) return { passed: false, detail };
  const passed = await drawsTheBest(model, expected, limit, signal);
  return { passed, detail: passed ? detail : `${detail}, but generate drew a wrong token` };
}

/** Writes the checkpoint, and gives the logits that it should have. */
export async function prepare(folder: string, format: Format): Promise<number[][]> {
  return referenceLogits(await writeCheckpoint(folder, format), TOKENS);
}

export async function selfTest(format: Format & { limit: number }, options: LoadOptions) {
  const folder = await mkdtemp(join(tmpdir(), "mlx-inference-")).catch((cause) => {
    const advice = "Set TMPDIR to a folder that can be written.";
    throw new InferenceError("IO_FAILED", `Cannot make a temporary folder: ${messageOf(cause)}. ${advice}`, { cause });
  });
  let model: Model | undefined;
  try {
    const expected = await prepare(folder, format);
    model = await loadModel(folder, options);
    return await compare(model, expected, format.limit, options.signal);
  } finally {
    await model?.dispose();
    await rm(folder, { recursive: true, force: true });
  }
}
