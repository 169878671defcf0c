import type { EncoderSpec, NativeEncoder } from "../addon/encoders.js";
import type { WeightsSpec } from "../addon/loading.js";
import type { checkLoadOptions } from "../model/load-options.js";
import { loadWeights } from "../model/weights.js";
import { release } from "../native.js";
import { Encoder } from "./encoder.js";
import type { Layout } from "./layout.js";
import { Tokenizer } from "./tokenizer.js";

export type Head = Omit<EncoderSpec, keyof WeightsSpec>;

export interface Plan<T> {
  /** The weights load beside the tokenizer, unless this waits for it. */
  head(tokenizer: Promise<Tokenizer>): Promise<Head>;
  build(encoder: Encoder): Promise<T>;
}

/** Frees whatever was loaded if any step fails. */
export async function loadEncoder<T>(
  layout: Layout,
  options: ReturnType<typeof checkLoadOptions>,
  signal: AbortSignal,
  plan: Plan<T>,
): Promise<T> {
  const tokenizer = Tokenizer.load(layout.folder, layout.transformer.do_lower_case === true);
  const weights = plan
    .head(tokenizer)
    .then((head) =>
      loadWeights<NativeEncoder>(layout.folder, options, signal, (addon, address, spec) =>
        addon.loadEncoder(...address, { ...spec, ...head }),
      ),
    );
  await Promise.allSettled([weights, tokenizer]);
  try {
    const built = await plan.build(new Encoder(await weights, await tokenizer));
    signal.throwIfAborted();
    return built;
  } catch (error) {
    await Promise.allSettled([weights.then(({ handle }) => release(handle)), tokenizer.then((one) => one.close())]);
    throw error;
  }
}
