// What is measured. A `target` is the least acceptable ratio of our speed to the peer's, or for a schema the
// share of decode speed that its masks may cost.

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

function row(size, bits, { label, ...work }, target) {
  const name = `SmolLM2-${size} ${bits}-bit, ${label}`;
  return { name, size, target, flashAttention: ["on", "off"], ...WIDTHS[bits], ...work };
}

function speechRow(size, set, beams, target) {
  const name = `Whisper ${size} 8-bit, ${set}, ${beams === 1 ? "greedy" : `beam ${beams}`}`;
  return { name, work: "transcribe", size, set, beams, vad: set === "ten minutes", target };
}

export const ROWS = [
  row("1.7B", 4, PREFILL, 1.5),
  row("1.7B", 4, DECODE, 1.1),
  row("360M", 4, PREFILL, 1.5),
  row("360M", 4, DECODE, 1.1),
  row("360M", 8, PREFILL, 1.1),
  row("360M", 8, DECODE, 1.1),
  row("360M", 16, PREFILL, 0.9),
  row("360M", 16, DECODE, 1),
  row("360M", 4, DEEP_DECODE, 1.2),
  row("1.7B", 4, LOAD, 2),
  row("1.7B", 4, BATCH, 2),
  row("360M", 4, { work: "prefix", label: "prefix cache", promptTokens: 4000 }, { cached: 30, restarted: 10 }),
  ...["f32", "f16", "int8", "int4", "turbo"].map((encoding) =>
    row("360M", 4, { ...DEEP_DECODE, work: "encoding", label: `KV encoding ${encoding}`, encoding }),
  ),
  ...["base", "small"].flatMap((size) => [
    speechRow(size, "11 s", 1, 1.2),
    speechRow(size, "11 s", 5),
    speechRow(size, "ten minutes", 1),
  ]),
  { name: "all-MiniLM-L6-v2 8-bit, embedding the GPL-3", work: "embed", model: "all-MiniLM-L6-v2", target: 1.3 },
  ...["135M", "360M"].map((size) => row(size, 4, { work: "constrain", label: "schema" }, 0.05)),
];
