import { WINDOW } from "./references.mjs";

/** What our kernels may add to exact arithmetic, in nats. */
export const KL_LIMIT = 0.01;

function logSumExp(logits) {
  let max = -Infinity;
  for (let i = 0; i < logits.length; i++) max = Math.max(max, logits[i]);
  let sum = 0;
  for (let i = 0; i < logits.length; i++) sum += Math.exp(logits[i] - max);
  return max + Math.log(sum);
}

export function splitRows(values, count) {
  const width = values.length / count;
  return Array.from({ length: count }, (_, i) => values.subarray(i * width, (i + 1) * width));
}

/** The logits after each of `ids`, from an empty context. */
export async function allLogits(model, ids) {
  const session = model.session();
  const logits = await session.forward(ids, { logits: "all" });
  const values = await logits.data();
  logits.dispose();
  await session.dispose();
  return values;
}

export const logitRows = async (model, ids) => splitRows(await allLogits(model, ids), ids.length);

/** As llama-perplexity does for a model with no BOS: separate windows, each scored on its second half. */
export async function perplexity(model, ids, chunks) {
  if (ids.length < chunks * WINDOW) throw new Error(`The text has only ${Math.floor(ids.length / WINDOW)} chunks.`);
  let loss = 0;
  let count = 0;
  for (let chunk = 0; chunk < chunks; chunk++) {
    const window = ids.slice(chunk * WINDOW, (chunk + 1) * WINDOW);
    const rows = await logitRows(model, window);
    for (let position = WINDOW / 2; position < WINDOW - 1; position++, count++) {
      loss += logSumExp(rows[position]) - rows[position][window[position + 1]];
    }
  }
  return Math.exp(loss / count);
}

export function divergence(exact, ours) {
  const exactNorm = logSumExp(exact);
  const ourNorm = logSumExp(ours);
  let sum = 0;
  for (let i = 0; i < exact.length; i++) {
    const logprob = exact[i] - exactNorm;
    sum += Math.exp(logprob) * (logprob - (ours[i] - ourNorm));
  }
  return sum;
}

/** KL(exact ‖ ours) in nats, averaged over every position of the windows. */
export async function meanDivergence(model, windows) {
  const divergences = [];
  for (const { ids, logits } of windows) {
    const rows = await logitRows(model, ids);
    divergences.push(...splitRows(logits, ids.length).map((exact, position) => divergence(exact, rows[position])));
  }
  return divergences.reduce((a, b) => a + b) / divergences.length;
}
