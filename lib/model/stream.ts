import { InferenceError } from "../errors.js";

/** A checked and copied request, not yet started. */
export interface Task<Event, Result> {
  /** The caller's own signal. */
  signal: AbortSignal | undefined;
  /** `emit` gets every event but the last. `cancel` is a second way to stop it. */
  run(emit: (event: Event) => void, cancel?: AbortSignal): Promise<Result>;
}

/**
 * A task as a single-use stream. `prepare` runs now, so that its inputs are copied, but its error waits for the first
 * read. `finish` makes the last event, as the reader takes it.
 */
export function streamOf<Event, Result>(
  prepare: () => Task<Event, Result>,
  finish: (result: Result) => NoInfer<Event>,
): AsyncIterable<Event> {
  let task: Task<Event, Result>;
  try {
    task = prepare();
  } catch (error) {
    task = { signal: undefined, run: () => Promise.reject(error) };
  }
  let used = false;
  return {
    [Symbol.asyncIterator]() {
      if (used) throw new InferenceError("INVALID_ARGUMENT", "A stream can be read only once. Call stream again.");
      used = true;
      const cancel = new AbortController();
      const events = read(task, cancel.signal, finish);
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

async function* read<Event, Result>(
  task: Task<Event, Result>,
  cancel: AbortSignal,
  finish: (result: Result) => Event,
): AsyncGenerator<Event, void> {
  const buffer: Event[] = [];
  let outcome: PromiseSettledResult<Result> | undefined;
  let wake = () => {};
  const emit = (event: Event) => {
    buffer.push(event);
    wake();
  };
  const ended = Promise.allSettled([task.run(emit, cancel)]).then(([settled]) => {
    outcome = settled;
    wake();
  });
  try {
    while (!cancel.aborted) {
      if (buffer.length > 0) {
        for (const event of buffer.splice(0)) {
          task.signal?.throwIfAborted();
          yield event;
        }
      } else if (outcome) {
        if (outcome.status === "rejected") throw outcome.reason;
        task.signal?.throwIfAborted();
        yield finish(outcome.value);
        return;
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  } finally {
    await ended;
  }
}
