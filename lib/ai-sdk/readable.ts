export interface Translator<Event, Part> {
  start(): Part[];
  take(event: Event): Part[];
  /** The last parts of a stream that has failed. */
  fail(error: unknown): Part[];
}

/** Cancelling the stream cancels the work. An abort makes the stream itself fail, as it does the body of a `fetch`. */
export function toReadable<Event, Part>(
  events: AsyncIterable<Event>,
  translator: Translator<Event, Part>,
  call: { abortSignal?: AbortSignal; includeRawChunks?: boolean },
): ReadableStream<Part | { type: "raw"; rawValue: unknown }> {
  const reader = events[Symbol.asyncIterator]();
  let cancelled = false;
  return new ReadableStream({
    start(controller) {
      for (const part of translator.start()) controller.enqueue(part);
    },
    async pull(controller) {
      try {
        // A pull that enqueues nothing is not followed by another.
        for (let sent = false; !sent; ) {
          const { done, value } = await reader.next();
          if (cancelled) return;
          if (done) return controller.close();
          const raw = call.includeRawChunks ? [{ type: "raw", rawValue: value } as const] : [];
          const parts = [...raw, ...translator.take(value)];
          for (const part of parts) controller.enqueue(part);
          sent = parts.length > 0;
        }
      } catch (error) {
        if (cancelled || call.abortSignal?.aborted) throw error;
        for (const part of translator.fail(error)) controller.enqueue(part);
        controller.close();
      }
    },
    async cancel() {
      cancelled = true;
      await reader.return?.();
    },
  });
}
