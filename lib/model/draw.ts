import { abortable } from "../abort.js";
import type { GenerationEnd, GenerationProgress, GenerationSpec } from "../addon/generation.js";
import type { Checkpoint } from "./checkpoint.js";
import { checkTokens, type Loaded } from "./loaded.js";
import type { Meter } from "./meter.js";
import type { Writer } from "./writer.js";

/** One request to the engine, and where its tokens go. */
export interface Job {
  model: Loaded;
  spec: GenerationSpec;
  writer: Writer;
  meter: Meter;
  signal: AbortSignal;
}

export async function draw({ model, spec, writer, meter, signal }: Job, log?: Checkpoint): Promise<void> {
  // The engine does not know of stop strings, so it has to be told to stop.
  const enough = new AbortController();
  const onProgress = (progress: GenerationProgress) => {
    const { token, scores } = progress;
    meter.accept(progress);
    if (token === undefined) return;
    log?.add({ token, scores });
    writer.take(token, scores);
    if (writer.ending === "string") enough.abort();
  };
  try {
    const { exhausted, filled } = await abortable<GenerationEnd>([signal, enough.signal, log?.failure], (any) =>
      model.engine.runJob((addon, address) => addon.generate(...address, model.native.handle, spec), {
        signal: any,
        onProgress,
      }),
    );
    meter.filled = filled;
    if (exhausted) writer.ending ??= "grammar";
  } catch (error) {
    if (!enough.signal.aborted) throw error;
  }
}

/** Replays what the checkpoint holds, then draws the rest. */
export async function resume(job: Job, log: Checkpoint): Promise<void> {
  const { model, spec, writer, meter } = job;
  const saved = log.draws.slice(0, spec.maxTokens);
  const ids = [...spec.prompt, ...saved.map(({ token }) => token)];
  const prompt = checkTokens(ids, model.native.vocabSize, "checkpoint");
  for (const { token, scores } of saved) {
    meter.replay();
    writer.take(token, scores);
  }
  const maxTokens = spec.maxTokens - saved.length;
  // Only the engine can tell whether the last token completed a grammar.
  if (writer.ending || (maxTokens === 0 && !spec.compiledGrammar)) return;
  await draw({ ...job, spec: { ...spec, prompt, maxTokens, resumed: saved.length, seed: log.seed } }, log);
}
