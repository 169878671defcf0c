import { formatTranscript, loadTranscriber } from "mlx-inference";

const [path, source = "openai/whisper-base"] = process.argv.slice(2);
if (!path) {
  console.error("Usage: node examples/transcribe.mjs <audio file> [model] > subtitles.srt");
  process.exit(2);
}

const transcriber = await loadTranscriber(source, { quantize: 8 });
for await (const event of transcriber.stream(path)) {
  if (event.type === "segment") console.error(`${event.segment.start.toFixed(1)} s:${event.segment.text}`);
  if (event.type === "finish") process.stdout.write(formatTranscript(event.transcript, "srt"));
}
await transcriber.dispose();
