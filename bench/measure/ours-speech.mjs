// One transcription by mlx-inference, in a process of its own so that its peak memory is its own.
import { loadTranscriber } from "mlx-inference";

const { model, threads, warmUp, paths, beams, vad } = JSON.parse(process.argv[2]);

const transcriber = await loadTranscriber(model, { quantize: 8, threads, device: "cpu" });
const transcribe = async (path) => (await transcriber.transcribe(path, { language: "en", beams, vad })).text;

await transcribe(warmUp);
const start = performance.now();
const texts = [];
for (const path of paths) texts.push(await transcribe(path));
const value = (performance.now() - start) / 1000;
console.log(JSON.stringify({ value, texts, peakBytes: 1024 * process.resourceUsage().maxRSS }));
await transcriber.dispose();
