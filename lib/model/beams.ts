import type { BeamSpec, GenerationProgress, NativeBeam } from "../addon/generation.js";
import type { Job } from "./draw.js";
import type { Reply } from "./reply.js";
import { Writer, type WriterPlan } from "./writer.js";

type Settings = Pick<BeamSpec, "width" | "groups" | "lengthPenalty" | "diversityPenalty">;

function write({ tokens, scores, cut }: NativeBeam, writer: Writer): void {
  for (const [i, token] of tokens.entries()) writer.take(token, scores[i]);
  if (!cut) writer.ending ??= "grammar";
}

/** Gives the best beam to the job's writer, and returns the text of each. */
export async function search(job: Job, settings: Settings, plan: WriterPlan): Promise<Reply["alternatives"]> {
  const { model, writer, meter, signal } = job;
  const { stop: strings, shape, dialect } = plan;
  // The engine cannot tell the answer from reasoning or a call. Where those may come, stop strings only cut the result.
  const thinks = dialect.reasoning && shape.opening !== "answer";
  const stops = strings.length > 0 && !thinks && shape.tools.length === 0;
  const stop = stops ? { strings, vocabulary: await model.grammars.vocabulary(signal) } : undefined;
  let prefilledAt = performance.now();
  const onProgress = (progress: GenerationProgress) => {
    meter.accept(progress);
    prefilledAt = performance.now();
  };
  const beams = await model.engine.runJob<NativeBeam[], GenerationProgress>(
    (addon, address) => addon.searchBeams(...address, model.native.handle, { ...job.spec, ...settings, stop }),
    { signal, onProgress },
  );
  const best = beams[0] as NativeBeam;
  meter.firstTokenAt = performance.now();
  meter.decode = { tokens: best.tokens.length, seconds: (meter.firstTokenAt - prefilledAt) / 1000 };
  write(best, writer);
  return beams.map((beam) => {
    const aside = new Writer(plan, () => {});
    write({ ...beam, scores: [] }, aside);
    aside.end();
    return { text: aside.text, score: beam.score };
  });
}
