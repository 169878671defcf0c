import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { download, listModels, resolveSource } from "../../lib/hub/index.js";

const source = "HuggingFaceTB/SmolLM2-135M-Instruct";

test("a real model lands in the default cache, and then resolves with no request", { timeout: 600_000 }, async () => {
  const folder = await download(source);
  expect(JSON.parse(readFileSync(join(folder, "config.json"), "utf8")).model_type).toBe("llama");
  expect(statSync(join(folder, "model.safetensors")).size).toBe(269_060_552);
  expect(await listModels()).toContainEqual(expect.objectContaining({ source, complete: true }));

  const fetch = vi.spyOn(globalThis, "fetch");
  onTestFinished(() => fetch.mockRestore());
  expect(await resolveSource(source, {})).toBe(folder);
  expect(fetch).not.toHaveBeenCalled();
});
