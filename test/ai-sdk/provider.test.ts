import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createProviderRegistry, generateText } from "ai";
import { expect, onTestFinished, test, vi } from "vitest";
import { createMlx } from "../../lib/ai-sdk/index.js";
import { LoadedModel } from "../../lib/model/model.js";
import { startNode, startProcess } from "../model/child.js";
import { checkpoint, newFolder, open } from "../model/support.js";
import { failure, ROOT } from "../support.js";
import { HI } from "./support.js";

const folder = checkpoint("llama-f32");
const ask = (model, abortSignal?: AbortSignal) => model.doGenerate({ prompt: HI, maxOutputTokens: 2, abortSignal });
const ANSWERED = { finishReason: { unified: "length" } };

/** `used` gives the distinct models that have generated. */
function watched(...args: Parameters<typeof createMlx>) {
  const mlx = createMlx(...args);
  const generate = vi.spyOn(LoadedModel.prototype, "generate");
  onTestFinished(() => mlx.dispose().then(() => generate.mockRestore()));
  return { mlx, used: () => [...new Set(generate.mock.contexts as LoadedModel[])] };
}

test("a source loads at its first call, and once for each set of options", async () => {
  const onProgress = vi.fn();
  const { mlx, used } = watched({ quantize: 8, onProgress });
  const models = [mlx(folder), mlx.languageModel(folder, { quantize: { bits: 8 }, threads: undefined })];
  await new Promise((resolve) => setTimeout(resolve, 100));
  expect(onProgress).not.toHaveBeenCalled();
  await Promise.all(models.map((model) => ask(model)));
  await generateText({ model: createProviderRegistry({ mlx }).languageModel(`mlx:${folder}`), prompt: "Hi" });
  expect(onProgress).toHaveBeenCalled();
  expect(used()).toHaveLength(1);
  await ask(mlx(folder, { quantize: 4, contextLength: 99 }));
  const [first, second] = used().map(({ info }) => info);
  expect(second.contextLength).toBe(99);
  expect(second.weightBytes).toBeLessThan(first.weightBytes);
});

test("a failed load is tried again", async () => {
  const later = newFolder();
  const model = watched().mlx(later);
  await expect(ask(model)).rejects.toMatchObject(failure("INVALID_MODEL", "config.json"));
  cpSync(folder, later, { recursive: true });
  expect(await ask(model)).toMatchObject(ANSWERED);
});

test("an abort during a load fails only its own call, and the last one cancels the load", async () => {
  const { mlx } = watched();
  const stop = new AbortController();
  const onProgress = vi.fn();
  const shared = mlx(folder);
  const lone = mlx(folder, { contextLength: 99, onProgress });
  const calls = Promise.allSettled([ask(shared, stop.signal), ask(lone, stop.signal), ask(shared)]);
  stop.abort("enough");
  expect(await calls).toMatchObject([{ reason: "enough" }, { reason: "enough" }, { value: ANSWERED }]);
  expect(onProgress).not.toHaveBeenCalled();
  expect(await ask(lone)).toMatchObject(ANSWERED);
  expect(onProgress).toHaveBeenCalled();
});

test("dispose frees what the provider loaded, ends a load, and spares a borrowed model", async () => {
  const { mlx, used } = watched();
  const own = await open(folder);
  await ask(mlx(folder));
  const loading = ask(mlx(folder, { contextLength: 99 })).catch((error) => error);
  await Promise.all([mlx.dispose(), mlx[Symbol.asyncDispose]()]);
  expect(await loading).toMatchObject(failure("DISPOSED", "provider"));
  expect(() => used()[0].stats()).toThrow("disposed");
  for (const model of [folder, own])
    await expect(ask(mlx(model))).rejects.toMatchObject(failure("DISPOSED", "provider"));
  expect((await own.generate("Hi", { maxTokens: 2 })).tokens).toHaveLength(2);
});

test("wrong options and models are refused at once", async () => {
  const { mlx } = watched();
  const own = await open(folder);
  expect(() => createMlx({ contextLength: 9 })).toThrow('createMlx has no option "contextLength"');
  expect(() => mlx(folder, { signal: AbortSignal.abort() })).toThrow("abortSignal");
  expect(() => mlx(own, { quantize: 4 })).toThrow("loaded already");
  expect(() => mlx.embeddingModel(own)).toThrow("loadEmbedder");
  expect(() => mlx(Promise.resolve(own))).toThrow("loadModel resolves to");
  expect(() => mlx.imageModel("any")).toThrow("no image models");
});

test("import and require give one provider, without loading the SDK", async () => {
  const body = `
    const { createMlx } = require("mlx-inference/ai-sdk");
    const sdk = Object.keys(require.cache).filter((path) => path.includes("@ai-sdk"));
    import("mlx-inference/ai-sdk").then((module) => console.log(module.createMlx === createMlx, sdk));`;
  expect(await startNode(["-e", body]).ended).toEqual({ code: 0, stdout: "true []\n", stderr: "" });
});

test("the types resolve from both kinds of module", async () => {
  const project = newFolder();
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules/mlx-inference"));
  symlinkSync(join(ROOT, "node_modules/@types"), join(project, "node_modules/@types"));
  const source = `
    import { createMlx, type MlxLanguageOptions } from "mlx-inference/ai-sdk";
    export const version: "v4" = createMlx({ quantize: 4 })("a/b", { contextLength: 9 }).specificationVersion;
    // @ts-expect-error
    createMlx().embeddingModel("a/b").doGenerate;
    // @ts-expect-error
    ({ minP: "high" }) satisfies MlxLanguageOptions;`;
  const files = ["app.cts", "app.mts"];
  for (const name of files) writeFileSync(join(project, name), source);
  const compilerOptions = { module: "node16", strict: true, noEmit: true, types: ["node"], skipLibCheck: true };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  expect(await startProcess("npx", ["tsc", "--project", project]).ended).toMatchObject({ code: 0, stdout: "" });
});
