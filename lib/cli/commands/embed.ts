import { once } from "node:events";
import { addAbortSignal } from "node:stream";
import { InferenceError, loadEmbedder } from "../../index.js";
import { POOLINGS } from "../../retrieval/pooling.js";
import { defineCommand, pick, requireModel, UsageError } from "../command.js";
import { choice, integer, loadFlags } from "../flags.js";
import { withProgress } from "../progress-bar.js";

const embedFlags = {
  role: choice(["query", "document"], "Add the model's own prompt for that role"),
  dimensions: integer("Keep the first n, and normalise again"),
  overflow: choice(["truncate", "error"], "For a text that is too long; the default truncates, and warns once"),
};

const embedderFlags = {
  pooling: choice(POOLINGS, "For a model that does not say how it pools"),
  ...loadFlags,
};

/** Gives the lines that have arrived together. */
async function* readLines(signal: AbortSignal): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let open = "";
  for await (const chunk of addAbortSignal(signal, process.stdin)) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = open + lines[0];
    open = lines.pop() as string;
    yield lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
  }
  open += decoder.decode();
  if (open) yield [open];
}

function locate(error: unknown, place: string): unknown {
  const ofText = error instanceof InferenceError && error.message.startsWith("The text ");
  return ofText ? new InferenceError(error.code, error.message.replace("The text", place)) : error;
}

export const embed = defineCommand({
  usage: "<model> [text...]",
  summary: "Turn texts into vectors",
  details: "Each argument is a text; with none, each line of stdin is. Prints a line for each: a JSON array.",
  flags: { ...embedFlags, ...embedderFlags },
  async run([name, ...texts], values, signal) {
    const source = requireModel(name, "sentence-transformers/all-MiniLM-L6-v2");
    if (texts.length === 0 && process.stdin.isTTY) throw new UsageError("Give texts, as arguments or on stdin.");
    const embedder = await withProgress((onProgress) =>
      loadEmbedder(source, { ...pick(values, embedderFlags), onProgress, signal }),
    );
    try {
      const options = { ...pick(values, embedFlags), signal };
      let done = 0;
      for await (const group of texts.length > 0 ? [texts] : readLines(signal)) {
        const vectors = group.map((text) => embedder.embed(text, options));
        // A failure is reported in its turn.
        void Promise.allSettled(vectors);
        for (const pending of vectors) {
          done++;
          const vector = await pending.catch((error) => {
            throw locate(error, `${texts.length > 0 ? "Text" : "Line"} ${done}`);
          });
          // Nine digits give back the same float32.
          const line = `[${Array.from(vector, (value) => +value.toPrecision(9))}]\n`;
          if (!process.stdout.write(line)) await once(process.stdout, "drain", { signal });
        }
      }
    } finally {
      await embedder.dispose();
    }
  },
});
