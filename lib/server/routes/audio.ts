import { type Check, oneOf, satisfying, string } from "../../checks.js";
import { formatTranscript, type Transcript } from "../../index.js";
import { blame, refusal } from "../errors.js";
import type { Exchange } from "../exchange.js";
import { fields, idle, oneOrMany, only } from "../fields.js";

type Task = "transcribe" | "translate";

/** The library would take a string for a path. */
const upload = satisfying<Blob>(
  "one uploaded file, and not a path or a URL",
  (value) => typeof value === "object" && !Array.isArray(value),
);

const flag: Check<boolean> = (value, name) =>
  oneOf("true", "false")(string(value, name).toLowerCase(), name) === "true";

const request = fields(
  {
    file: upload,
    model: string,
    language: string,
    prompt: string,
    response_format: oneOf("json", "text", "srt", "vtt", "verbose_json"),
    timestamp_granularities: oneOrMany(oneOf("word", "segment"), 2),
    stream: flag,
    // 0 is OpenAI's name for what the library does: it rises only where greedy decoding fails.
    temperature: (value, name) => only(0)(Number(value), name),
    chunking_strategy: only("auto"),
    user: idle,
  },
  "file",
);

const languages = new Intl.DisplayNames("en", { type: "language" });
const usageOf = ({ duration }: Transcript) => ({ type: "duration", seconds: Math.ceil(duration) });

function verbose(transcript: Transcript, task: Task, withWords: boolean) {
  const { language, duration, text, segments } = transcript;
  const spoken = task === "translate" ? "en" : language;
  const words = segments.flatMap(({ words = [] }) => words);
  return {
    task,
    language: spoken === "und" ? "unknown" : languages.of(spoken)?.toLowerCase(),
    duration,
    text,
    segments: segments.map(({ start, end, text }, id) => ({ id, start, end, text })),
    ...(withWords && { words: words.map(({ text, start, end }) => ({ word: text.trim(), start, end })) }),
    usage: usageOf(transcript),
  };
}

export async function transcription(exchange: Exchange, task: Task): Promise<Response> {
  const body = request(await exchange.form(), "");
  const { file, language, prompt, response_format: format = "json" } = body;
  const words = body.timestamp_granularities?.includes("word") ?? false;
  if (words && format !== "verbose_json") {
    throw refusal("timestamp_granularities", 'timestamp_granularities needs the response_format "verbose_json".');
  }
  if (body.stream && format !== "json" && format !== "text") {
    throw refusal("stream", `stream sends only text, so it cannot go with the response_format "${format}".`);
  }
  const { model } = exchange.take("transcriber", body.model);
  const options = { task, language, prompt, words, signal: exchange.signal };
  const fail = blame({ INVALID_MEDIA: "file", CONTEXT_OVERFLOW: "prompt", INVALID_ARGUMENT: language && "language" });

  if (body.stream) {
    return exchange.events(async (send) => {
      let begun = false;
      try {
        for await (const event of model.stream(file, options)) {
          if (event.type === "finish") await send({ type: "transcript.text.done", text: event.transcript.text });
          if (event.type !== "segment") continue;
          await send({
            type: "transcript.text.delta",
            delta: begun ? event.segment.text : event.segment.text.trimStart(),
          });
          begun = true;
        }
      } catch (error) {
        fail(error);
      }
      await send("[DONE]");
    });
  }
  const transcript = await model.transcribe(file, options).catch(fail);
  if (format === "json") return Response.json({ text: transcript.text, usage: usageOf(transcript) });
  if (format === "verbose_json") return Response.json(verbose(transcript, task, words));
  const text = format === "text" ? `${transcript.text}\n` : formatTranscript(transcript, format);
  return new Response(text, {
    headers: { "Content-Type": `text/${format === "vtt" ? "vtt" : "plain"}; charset=utf-8` },
  });
}
