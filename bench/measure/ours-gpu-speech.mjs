// The milliseconds from clips of 30 s to their texts on the GPU, as run_transformers_whisper.py takes them.
import { loadTranscriber } from "mlx-inference";

const { source, batches, runs } = JSON.parse(process.argv[2]);
// A kernel that gave way to its twin would spoil the figures.
process.on("warning", (warning) => {
  throw warning;
});

const transcriber = await loadTranscriber(source, { device: "gpu" });
const clip = {
  samples: Float32Array.from({ length: 30 * 16_000 }, () => (Math.random() - 0.5) / 5),
  sampleRate: 16_000,
};
const transcribe = () => transcriber.transcribe(clip, { language: "en", vad: false });

let text;
const samples = [];
for (const length of batches) {
  const values = [];
  for (let run = 0; run <= runs; run++) {
    const start = performance.now();
    ({ text } = (await Promise.all(Array.from({ length }, transcribe))).at(-1));
    values.push(performance.now() - start);
  }
  samples.push(values.slice(1));
}
console.log(JSON.stringify({ samples, text }));
await transcriber.dispose();
