import { InferenceError } from "../errors.js";
import { Slots } from "../slots.js";
import { WorkerClient } from "../text/worker-client.js";
import type { MediaPart } from "./parts.js";
import type { Job, Prepared } from "./prepare.js";
import type { Processor } from "./processor.js";
import { Recent } from "./recent.js";
import type { Rules } from "./rules.js";
import { audioSource, imageSource, type Source, videoSource } from "./sources.js";
import type { Request } from "./worker.js";

/** Decodes one model's media, and remembers the latest. */
export class MediaReader {
  /** The types of part that it takes. */
  readonly types: MediaPart["type"][];
  /** Their placeholder tokens. */
  readonly tokens: ReadonlySet<number>;
  readonly #processor: Processor;
  readonly #recent = new Recent();
  /** One of each type at a time: that bounds the memory, and calls with the same file decode it once. */
  readonly #turns = { image: new Slots(1), audio: new Slots(1), video: new Slots(1) };
  #thread: WorkerClient<Request> | undefined;

  constructor(processor: Processor) {
    this.#processor = processor;
    const types = Object.keys(processor) as MediaPart["type"][];
    this.types = types.filter((type) => processor[type] && !(processor[type] instanceof InferenceError));
    this.tokens = new Set(this.types.map((type) => this.rules(type).token));
  }

  /** Throws if the model cannot take such a part. */
  rules<Type extends keyof Rules>(type: Type): Rules[Type] {
    const rules = this.#processor[type];
    if (rules instanceof InferenceError) throw rules;
    if (rules) return rules as Rules[Type];
    const fault = `This model takes no ${type}, only ${["text", ...this.types].join(", ")}.`;
    throw new InferenceError("UNSUPPORTED", `${fault} Leave it out, or use a model that does.`);
  }

  /** `signal` has to abort before the reader is disposed of. */
  async read(part: MediaPart, admit: Job["admit"], signal: AbortSignal): Promise<Prepared> {
    const source = await this.#sourceOf(part, signal);
    const key = JSON.stringify([part.type, source.identity]);
    const resize: Job["resize"] = (request) => {
      signal.throwIfAborted();
      this.#thread ??= new WorkerClient("media/worker.js", "image resizer");
      return this.#thread.call(request, signal, [request.bitmap.pixels.buffer as ArrayBuffer]);
    };
    const prepare = async () => {
      const prepared = await source.prepare({ signal, admit, resize });
      signal.throwIfAborted();
      this.#recent.add(key, prepared);
      return prepared;
    };
    return (
      this.#recent.get(key) ?? this.#turns[part.type].hold(1, signal, async () => this.#recent.get(key) ?? prepare())
    );
  }

  async dispose(): Promise<void> {
    this.#recent.clear();
    await this.#thread?.close();
  }

  #sourceOf(part: MediaPart, signal: AbortSignal): Promise<Source> {
    if (part.type === "image") return imageSource(part, this.rules("image"), signal);
    if (part.type === "audio") return audioSource(part, this.rules("audio"), signal);
    return videoSource(part, this.rules("video"), signal);
  }
}
