import { InferenceError } from "../errors.js";
import type { Generation } from "./generate.js";
import type { Reply, ReplyEvent } from "./reply.js";

/**
 * A generation as a single-use stream. `prepare` runs now, so that its inputs are copied, but its error waits for the
 * first read. `onFinish` is called as the reader takes the last event.
 */
export function streamOf(prepare: () => Generation, onFinish?: (reply: Reply) => void): AsyncIterable<ReplyEvent> {
  let generation: Generation;
  try {
    generation = prepare();
  } catch (error) {
    generation = { signal: undefined, run: () => Promise.reject(error) };
  }
  let used = false;
  return {
    [Symbol.asyncIterator]() {
      if (used) throw new InferenceError("INVALID_ARGUMENT", "A stream can be read only once. Call stream again.");
      used = true;
      const cancel = new AbortController();
      const events = read(generation, cancel.signal, onFinish);
      return {
        next: () => events.next(),
        // A generator would not see this until a read that is waiting had ended.
        return() {
          cancel.abort();
          return events.return();
        },
      };
    },
  };
}

async function* read(
  generation: Generation,
  cancel: AbortSignal,
  onFinish?: (reply: Reply) => void,
): AsyncGenerator<ReplyEvent, void> {
  let buffer: ReplyEvent[] = [];
  let failure: { error: unknown } | undefined;
  let wake = () => {};
  const emit = (event: ReplyEvent) => {
    buffer.push(event);
    wake();
  };
  const ended = generation.run(emit, cancel).then(
    (reply) => emit({ type: "finish", reply }),
    (error: unknown) => {
      failure = { error };
      wake();
    },
  );
  try {
    while (!cancel.aborted) {
      if (buffer.length === 0) {
        if (failure) throw failure.error;
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      const batch = buffer;
      buffer = [];
      for (const event of batch) {
        generation.signal?.throwIfAborted();
        if (event.type === "finish") onFinish?.(event.reply);
        yield event;
        if (event.type === "finish") return;
      }
    }
  } finally {
    await ended;
  }
}
