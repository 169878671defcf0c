import { copyFileSync, existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { resolveModel } from "../../lib/hub/index.js";
import {
  download,
  estimate,
  listModels,
  loadEmbedder,
  loadModel,
  loadReranker,
  loadTranscriber,
  removeModel,
} from "../../lib/index.js";
import { kindOf } from "../../lib/server/kind.js";
import { ID, MODEL, MockHub } from "../hub/mock-hub.js";
import { startNode } from "../model/child.js";
import { checkpoint, newFolder, open } from "../model/support.js";
import { failure } from "../support.js";
import { bytesOf, MODELS, partsOf, text, uint, withKey } from "./support.js";

const PARTS = partsOf("llama") as [string, string, string];
const SPLIT = Object.fromEntries(PARTS.map((part) => [`F16/${part}`, bytesOf("llama", part)]));
const SPLIT_BYTES = Buffer.concat(Object.values(SPLIT)).length;
const [QWEN, GEMMA] = [bytesOf("qwen3"), bytesOf("gemma")];
const ONE = { "README.md": "", "config.json": "{}", "mmproj-F16.gguf": "GGUF", "a.gguf": QWEN };
const MANY = { ...ONE, ...SPLIT, "b.gguf": GEMMA };

describe("on disk", () => {
  test("any part names the model, and a missing one is named", async () => {
    const folder = newFolder();
    for (const part of PARTS) copyFileSync(join(MODELS, "llama", part), join(folder, part));
    for (const name of ["", ...PARTS])
      expect(await resolveModel(join(folder, name), {})).toEqual({ folder, parts: PARTS });
    rmSync(join(folder, PARTS[1]));
    await expect(download(join(folder, PARTS[2]))).rejects.toMatchObject(failure("INVALID_MODEL", PARTS[1]));
    await expect(download(join(folder, "absent.gguf"))).rejects.toMatchObject(failure("NOT_FOUND", "no file"));
  });

  test("a folder with several models lists them", async () => {
    const folder = newFolder();
    for (const name of ["a.gguf", "b.gguf"]) writeFileSync(join(folder, name), "");
    await expect(download(folder)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "They are: a.gguf, b.gguf."));
  });

  test("beside a checkpoint, a file is used only by name, and then alone", async () => {
    const folder = checkpoint("llama-f32", { "generation_config.json": "broken" });
    writeFileSync(join(folder, "a.gguf"), QWEN);
    expect(await download(folder)).toBe(folder);
    expect((await open(join(folder, "a.gguf"), { threads: 1 })).info.modelType).toBe("qwen3");
  });

  test("the server and the command line take it", async () => {
    const source = join(MODELS, "qwen3/qwen3.gguf");
    expect(await kindOf(source, {})).toBe("language");
    const counts = ["--prompt-tokens", "4", "--max-tokens", "2", "--batch", "1", "--runs", "1", "--threads", "1"];
    expect(await startNode(["dist/cli/main.js", "bench", source, ...counts]).ended).toMatchObject({ code: 0 });
  });
});

describe("on the hub", () => {
  test("a named file alone is fetched, with its parts, and then loads offline", async () => {
    const hub = await MockHub.start(MODEL);
    const commit = hub.publish({ ...MODEL, ...MANY }, "refs/pr/1");
    const path = await download(`${ID}/F16/${PARTS[2]}@refs/pr/1`);
    expect(path).toBe(join(hub.repoDir, "snapshots", commit, "F16", PARTS[0]));
    expect(hub.fetchedFiles()).toEqual(Object.keys(SPLIT));
    const source = `${ID}/F16/${PARTS[0]}@refs/pr/1`;
    expect(await listModels()).toEqual([{ source, bytes: SPLIT_BYTES, complete: true }]);
    hub.requests = [];
    const model = await loadModel(source, { threads: 1 });
    await model.dispose();
    expect(model.info.modelType).toBe("llama");
    expect(await estimate(source)).toMatchObject({ downloadBytes: 0 });
    expect(hub.requests).toEqual([]);
  });

  test("a repository stands for its only model", async () => {
    const hub = await MockHub.start(ONE);
    expect(await download(ID)).toMatch(/a\.gguf$/);
    expect(await download(ID, { offline: true })).toMatch(/a\.gguf$/);
    expect(hub.fetchedFiles()).toEqual(["a.gguf"]);
  });

  test.each([
    [ID, "INVALID_ARGUMENT", `They are: F16/${PARTS[0]}, a.gguf, b.gguf.`],
    [`${ID}/c.gguf`, "NOT_FOUND", "a.gguf, b.gguf"],
    [`${ID}@main/a.gguf`, "INVALID_ARGUMENT", '"@revision" at the end'],
    [`${ID}/../a.gguf`, "NOT_FOUND", "no file"],
  ])("%s is %s, and nothing is fetched", async (source, code, message) => {
    const hub = await MockHub.start(MANY);
    await expect(download(source)).rejects.toMatchObject(failure(code, message));
    expect(hub.fetchedFiles()).toEqual([]);
  });

  test.each([loadEmbedder, loadReranker, loadTranscriber])("%o refuses it without fetching it", async (load) => {
    const hub = await MockHub.start(ONE);
    for (const source of [ID, `${ID}/a.gguf`, join(MODELS, "qwen3")]) {
      await expect(load(source)).rejects.toMatchObject(failure("UNSUPPORTED", "only loadModel"));
    }
    expect(hub.fetchedFiles()).toEqual([]);
  });

  test("the models of a repository are listed and removed one by one, and outlast each other's updates", async () => {
    const hub = await MockHub.start({ ...MODEL, ...MANY });
    const old = hub.commit;
    for (const source of [ID, `${ID}/a.gguf`]) await download(source);
    hub.publish({ ...MODEL, ...MANY, "README.md": "new" });
    await download(`${ID}/b.gguf`);
    await removeModel(`${ID}@${old}`);
    expect(await listModels()).toMatchObject([
      { source: ID, complete: true },
      { source: `${ID}/a.gguf`, bytes: QWEN.length, complete: true },
      { source: `${ID}/b.gguf`, bytes: GEMMA.length, complete: true },
    ]);

    const blobs = () => readdirSync(join(hub.repoDir, "blobs")).length;
    const before = blobs();
    await removeModel(`${ID}/a.gguf`);
    expect(blobs()).toBe(before - 1);
    expect((await listModels()).map(({ source }) => source)).toEqual([ID, `${ID}/b.gguf`]);
    await expect(removeModel(`${ID}/a.gguf`)).rejects.toMatchObject(failure("NOT_FOUND", "a.gguf"));
  });

  test("a model with a part missing is incomplete, and removing the last model leaves nothing", async () => {
    const hub = await MockHub.start(MANY);
    const source = `${ID}/F16/${PARTS[0]}`;
    rmSync(await download(source));
    expect(await listModels()).toMatchObject([{ source, complete: false }]);
    await expect(download(source, { offline: true })).rejects.toMatchObject(failure("NOT_FOUND", "offline"));
    await removeModel(`${source}@main`);
    expect(existsSync(hub.repoDir)).toBe(false);
  });

  test.each([true, false])("estimate reads only headers (the server honours ranges: %s)", async (honours) => {
    const first = `F16/${PARTS[0]}`;
    const long = withKey(SPLIT[first] as Buffer, "long.text", Buffer.concat([uint(4, 8), text(" ".repeat(1e5))]));
    const files: Record<string, Buffer> = { ...SPLIT, [first]: Buffer.concat([long, Buffer.alloc(4e6)]) };
    const hub = await MockHub.start(files);
    if (!honours) hub.intercept = ({ file }, response) => file && response.end(files[file]);
    const { weightBytes, kvBytesPerToken } = await estimate(join(MODELS, "llama"));
    const downloadBytes = Buffer.concat(Object.values(files)).length;
    expect(await estimate(ID)).toMatchObject({ weightBytes, kvBytesPerToken, downloadBytes });
    const ranges = hub.requests.filter(({ file }) => file === first).map(({ headers }) => headers.range);
    expect(ranges.slice(0, 2)).toEqual(["bytes=0-65535", "bytes=65536-1999999"]);
    expect(existsSync(hub.cacheDir)).toBe(false);
  });
});
