import { loadModel, type Reply } from "mlx-inference";
import * as provider from "mlx-inference/ai-sdk";
import { serve } from "mlx-inference/server";

export const ask = async (prompt: string): Promise<Reply> => (await loadModel("owner/name")).generate(prompt);

// @ts-expect-error: a source is a string.
loadModel(1);

export const entries = { provider, serve };
