import { type ErrorCode, InferenceError, loadEmbedder, loadModel, loadTranscriber } from "mlx-inference";
import * as provider from "mlx-inference/ai-sdk";
import { serve } from "mlx-inference/server";

try {
  await using model = await loadModel("owner/name", { quantize: 8 });
  for await (const event of model.stream([{ role: "user", content: "Hi" }])) {
    if (event.type === "text") event.text satisfies string;
  }
  // @ts-expect-error: a misspelt option.
  await model.generate("Hi", { maxToken: 1 });
  (await (await loadEmbedder("owner/name")).embed(["a", "b"])) satisfies Float32Array[];
  (await (await loadTranscriber("owner/name")).transcribe("talk.mp3")).text satisfies string;
} catch (error) {
  if (error instanceof InferenceError) error.code satisfies ErrorCode;
}

export const entries = { provider, serve };
