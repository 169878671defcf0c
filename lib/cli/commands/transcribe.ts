import { access, constants, stat, writeFile } from "node:fs/promises";
import { dirname, extname } from "node:path";
import { addAbortSignal } from "node:stream";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../errors.js";
import { formatTranscript, InferenceError, loadTranscriber, type TranscriptFormat } from "../../index.js";
import { TRANSCRIPT_FORMATS } from "../../speech/format.js";
import { defineCommand, pick, refuseExtra, requireModel, UsageError } from "../command.js";
import { choice, integer, loadFlags, text, toggle } from "../flags.js";
import { withProgress } from "../progress-bar.js";
import { print } from "../terminal.js";

const speechFlags = {
  language: text("code", "The spoken language, such as de or German; the default is to detect it"),
  task: choice(["transcribe", "translate"], "translate gives English"),
  prompt: text("text", "Text that the speech seems to follow, to guide spelling and style"),
  beams: integer("The width of the beam search; 1 is greedy"),
  words: toggle("Time each word, which JSON lists, and fit the segments to them"),
  fitWindow: toggle("Size the encoder to a short clip: faster, and less accurate"),
};

function formatOf(output = ""): TranscriptFormat {
  return TRANSCRIPT_FORMATS.find((format) => extname(output).toLowerCase() === `.${format}`) ?? "txt";
}

function cannotWrite(path: string, cause: unknown): never {
  throw new InferenceError("IO_FAILED", `Cannot write ${path} (${messageOf(cause)}). Choose another --output.`);
}

/** Finds a wrong path before the work and not after it, and leaves an existing file as it is until then. */
async function checkOutput(output: string, input: string): Promise<void> {
  const [target, source] = await Promise.all([output, input].map((path) => stat(path).catch(() => undefined)));
  if (!output || target?.isDirectory()) throw new UsageError("--output must name a file.");
  if (target && target.dev === source?.dev && target.ino === source.ino) {
    throw new UsageError("--output names the recording itself. Choose another file.");
  }
  await access(target ? output : dirname(output), constants.W_OK).catch((cause) => cannotWrite(output, cause));
}

export const transcribe = defineCommand({
  usage: "<model> <audio>",
  summary: "Turn speech into text or subtitles",
  details: "The audio is a file, or - for a file piped to stdin.",
  flags: {
    format: choice([...TRANSCRIPT_FORMATS], "The default is the output's extension, or else txt"),
    output: text("file", "Write to this file instead of stdout"),
    ...speechFlags,
    noVad: toggle("Give the model all of the audio, not only the speech"),
    ...loadFlags,
  },
  async run([name, path, ...extra], values, signal) {
    const source = requireModel(name, "openai/whisper-base");
    if (!path) throw new UsageError("Name an audio file after the model, or - for stdin.");
    refuseExtra(extra);
    const { output, format = formatOf(output), noVad } = values;
    if (output !== undefined) await checkOutput(output, path);
    const audio = path === "-" ? await buffer(addAbortSignal(signal, process.stdin)) : path;

    const transcript = await withProgress(async (onProgress) => {
      const transcriber = await loadTranscriber(source, { ...pick(values, loadFlags), onProgress, signal });
      const options = { ...pick(values, speechFlags), vad: !noVad, onProgress, signal };
      return transcriber.transcribe(audio, options).finally(() => transcriber.dispose());
    });
    const content = formatTranscript(transcript, format);
    if (output === undefined) print(process.stdout, content);
    else await writeFile(output, content).catch((cause) => cannotWrite(output, cause));
  },
});
