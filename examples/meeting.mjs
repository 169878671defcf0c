// Writes subtitles for a recording, and prints a summary of it.

import { writeFile } from "node:fs/promises";
import { formatTranscript, loadModel, loadTranscriber } from "mlx-inference";

/** A small model sums up a few pages better than a whole meeting. */
const PART_CHARACTERS = 6000;

const [recording, subtitles, source = "HuggingFaceTB/SmolLM2-1.7B-Instruct"] = process.argv.slice(2);
if (!subtitles) {
  console.error("Usage: node examples/meeting.mjs <recording> <subtitles.srt> [model]");
  process.exit(2);
}

const whisper = await loadTranscriber("openai/whisper-base", { quantize: 8 });
const transcript = await whisper.transcribe(recording, { words: true });
await whisper.dispose();
await writeFile(subtitles, formatTranscript(transcript, "srt"));
console.log(`${transcript.segments.length} subtitles are in ${subtitles}.\n`);

const model = await loadModel(source, { quantize: 8 });

/**
 * Joins the texts into parts and sums those up as one batch, again and again until one is left.
 * @param {string[]} texts
 * @returns {Promise<string>}
 */
async function summarise(texts) {
  const parts = [""];
  for (const text of texts) {
    if (parts[parts.length - 1].length + text.length > PART_CHARACTERS) parts.push("");
    parts[parts.length - 1] += text;
  }
  const task = "Summarise what was said above in three sentences at most.";
  const replies = await Promise.all(
    parts.map((part) => model.generate(`${part.trim()}\n\n${task}`, { maxTokens: 150, temperature: 0 })),
  );
  return replies.length === 1 ? replies[0].text : summarise(replies.map(({ text }) => `${text}\n`));
}

console.log(transcript.text ? await summarise(transcript.segments.map(({ text }) => text)) : "Nobody spoke.");
await model.dispose();
