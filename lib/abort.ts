const watchers = new WeakMap<AbortSignal, Set<() => void>>();

// Apart from `onAbort`, whose scope the listener would otherwise keep, with the first caller's model, as long as the signal.
function watch(signal: AbortSignal): Set<() => void> {
  const reactions = new Set<() => void>();
  watchers.set(signal, reactions);
  const notify = () => {
    for (const reaction of reactions) reaction();
  };
  signal.addEventListener("abort", notify, { once: true });
  return reactions;
}

/**
 * Calls `react` when the signal aborts, until the returned function is called. Any number of calls share one listener,
 * since Node prints a warning for a signal that has more than ten.
 */
export function onAbort(signal: AbortSignal | undefined, react: () => void): () => void {
  if (!signal) return () => {};
  const reactions = watchers.get(signal) ?? watch(signal);
  reactions.add(react);
  return () => reactions.delete(react);
}

/**
 * Runs `work` with a signal that aborts with the first of `signals`. The result then rejects at once, with that signal's
 * reason, while the work winds down.
 */
export function abortable<T>(
  signals: (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const aborted = signals.find((signal) => signal?.aborted);
  if (aborted) return Promise.reject(aborted.reason);
  const controller = new AbortController();
  let releases: (() => void)[] = [];
  return new Promise<T>((resolve, reject) => {
    releases = signals.map((signal) =>
      onAbort(signal, () => {
        reject(signal?.reason);
        controller.abort(signal?.reason);
      }),
    );
    work(controller.signal).then(resolve, reject);
  }).finally(() => {
    for (const release of releases) release();
  });
}
