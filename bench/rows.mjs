// What is measured. A `target` is the least acceptable ratio of our speed to the peer's, or for a schema the
// share of decode speed that its masks may cost. A row with a `bandwidthTarget` has no peer, and must reach that share of
// the memory's bandwidth.

const WIDTHS = {
  4: { quantize: 4, ggufType: "Q4_0" },
  8: { quantize: 8, ggufType: "Q8_0" },
  16: { ggufType: "F16" },
};
const PREFILL = { work: "prefill", label: "prefill 512", promptTokens: 512, decodeTokens: 0 };
const DECODE = { work: "decode", label: "decode", promptTokens: 1, decodeTokens: 128 };
const DEEP_DECODE = { ...DECODE, label: "decode at 4096", promptTokens: 4096, flashAttention: ["off"] };
const BATCH = { work: "batch", label: "8 at once", requests: 8, promptTokens: 64, decodeTokens: 128 };
const LOAD = { work: "load", label: "load", promptTokens: 1, decodeTokens: 0, quantize: undefined };

const STREAMING = { work: "experts", promptTokens: 512, decodeTokens: 128 };

function row(size, bits, { label, ...work }, target) {
  const name = `SmolLM2-${size} ${bits}-bit, ${label}`;
  return { name, size, target, flashAttention: ["on", "off"], ...WIDTHS[bits], ...work };
}

/** Both engines load one file. */
function ggufRow(size, ggufType, work, target) {
  const name = `SmolLM2-${size} GGUF ${ggufType}, ${work.label}`;
  return { ...row(size, 16, work, target), name, ggufType, loadsGguf: true };
}

function graniteRow(work, target) {
  return { ...row("granite", 4, work, target), name: `Granite 3.1 1B-A400M 4-bit, ${work.label}` };
}

function imageRow(bits) {
  return {
    ...row("256M", bits, { work: "image" }, 1.3),
    name: `SmolVLM-256M ${bits}-bit, an image`,
    followUpTarget: 20,
  };
}

function speechRow(size, set, beams, target) {
  const name = `Whisper ${size} 8-bit, ${set}, ${beams === 1 ? "greedy" : `beam ${beams}`}`;
  return { name, work: "transcribe", size, set, beams, vad: set === "ten minutes", target };
}

/** A row that the chart shows, in these words. */
const headline = (measured, work, peer) => ({ ...measured, headline: { work, peer } });

export const ROWS = [
  headline(row("1.7B", 4, PREFILL, 2), "SmolLM2-1.7B 4-bit, a prompt of 512", "llama.cpp"),
  headline(row("1.7B", 4, DECODE, 1.4), "A reply", "llama.cpp"),
  headline(row("1.7B", 4, BATCH, 2.5), "Eight replies at once", "llama.cpp"),
  headline(row("1.7B", 4, LOAD, 4), "Loading it, to the first token", "node-llama-cpp"),
  row("360M", 4, PREFILL, 2),
  row("360M", 4, DECODE, 1.5),
  row("360M", 8, PREFILL, 1.5),
  row("360M", 8, DECODE, 1.4),
  row("360M", 16, PREFILL, 1),
  row("360M", 16, DECODE, 1.2),
  row("360M", 4, DEEP_DECODE, 2),
  ggufRow("1.7B", "Q4_K_M", PREFILL, 1),
  ggufRow("1.7B", "Q4_K_M", DECODE, 1),
  graniteRow(PREFILL, 1.8),
  graniteRow(DECODE, 1.4),
  { ...row("qwen3.5", 4, DECODE), name: "Qwen3.5-0.8B's shape 4-bit, decode", bandwidthTarget: 0.6 },
  { ...STREAMING, name: "Granite 3.1 1B-A400M 4-bit, experts", quantize: 4, shares: [1, 0.5, 0.1], target: 0.95 },
  {
    ...STREAMING,
    name: "Qwen3-30B-A3B's shape 4-bit, experts in 4 GB",
    decodeTokens: 48,
    memoryBytes: 4e9,
    cacheBytes: 2.2e9,
    target: 0.7,
  },
  row("360M", 4, { work: "prefix", label: "prefix cache", promptTokens: 4000 }, { cached: 30, restarted: 10 }),
  ...["f32", "f16", "int8", "int4", "turbo"].map((encoding) =>
    row("360M", 4, { ...DEEP_DECODE, work: "encoding", label: `KV encoding ${encoding}`, encoding }),
  ),
  imageRow(8),
  imageRow(16),
  speechRow("base", "11 s", 1, 1.5),
  headline(speechRow("small", "11 s", 1, 1.5), "Whisper small 8-bit, 11 s of speech", "faster-whisper"),
  ...["base", "small"].flatMap((size) => [speechRow(size, "11 s", 5), speechRow(size, "ten minutes", 1)]),
  headline(
    { name: "all-MiniLM-L6-v2 8-bit, embedding the GPL-3", work: "embed", model: "all-MiniLM-L6-v2", target: 2 },
    "all-MiniLM-L6-v2 8-bit, embedding",
    "transformers.js",
  ),
  ...["135M", "360M"].map((size) => row(size, 4, { work: "constrain", label: "schema" }, 0.05)),
  ...[
    ["editing", { prompts: "editing" }, 2],
    ["quoting", { prompts: "quoting" }, 2],
    ["free writing", { prompts: "writing" }, 0.97],
    ["8 at once", { prompts: "mixed", together: true }, 0.97],
  ].map(([label, calls, target]) =>
    row("1.7B", 4, { work: "draft", label: `drafts, ${label}`, floor: 0.97, ...calls }, target),
  ),
];
