import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { download, listModels, resolveSource } from "../../lib/hub/index.js";
import { failure, ID, MODEL, MockHub } from "./mock-hub.js";

describe("sources", () => {
  test("a folder that exists wins over the id that it spells", async () => {
    const hub = await MockHub.start();
    mkdirSync(join(hub.home, ID), { recursive: true });
    const before = process.cwd();
    process.chdir(hub.home);
    onTestFinished(() => process.chdir(before));
    expect(await resolveSource(ID, {})).toBe(join(hub.home, ID));
    expect(hub.requests).toEqual([]);
  });

  test.each([
    ["./absent", "NOT_FOUND"],
    ["/absent/model", "NOT_FOUND"],
    ["absent", "NOT_FOUND"],
    ["a/b/c", "NOT_FOUND"],
    ["acme/ti ny", "INVALID_ARGUMENT"],
    ["acme/a--b", "INVALID_ARGUMENT"],
    ["acme/tiny@", "INVALID_ARGUMENT"],
    ["acme/tiny@../../../absent", "INVALID_ARGUMENT"],
    ["https://hub.invalid/acme/tiny", "INVALID_ARGUMENT"],
    ["a\0b", "INVALID_ARGUMENT"],
    ["", "INVALID_ARGUMENT"],
    [7, "INVALID_ARGUMENT"],
    ["acme/tiny/q4.gguf", "UNSUPPORTED"],
  ])("%j is %s, with no request", async (source, code) => {
    const hub = await MockHub.start();
    await expect(resolveSource(source, {})).rejects.toMatchObject(failure(code));
    expect(hub.requests).toEqual([]);
  });

  test("a file is not a folder", async () => {
    const file = join((await MockHub.start()).home, "model.safetensors");
    writeFileSync(file, "");
    await expect(download(file)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "Pass the folder"));
  });

  test("an unknown option is refused", async () => {
    await MockHub.start();
    await expect(download(ID, { revision: "v1" } as never)).rejects.toMatchObject(failure("INVALID_ARGUMENT"));
  });

  const listsCommit = (path) => /\/tree\/[0-9a-f]{40}/.test(path);

  test.each(["main", "feature/x"])("a mirror that lists %s only by its name", async (ref) => {
    const hub = await MockHub.start();
    const commit = hub.publish(MODEL, ref);
    hub.intercept = ({ path }, response) => listsCommit(path) && response.writeHead(404).end();
    await expect(download(`${ID}@${commit}`)).rejects.toMatchObject(failure("NOT_FOUND", commit));
    expect(await download(`${ID}@${ref}`)).toBe(join(hub.repoDir, "snapshots", commit));
    expect(hub.fetchedFiles()).toEqual(Object.keys(MODEL).sort());
  });

  test("a branch that moves while such a mirror lists it leaves no listing of the wrong commit", async () => {
    const hub = await MockHub.start();
    hub.intercept = ({ path }, response) =>
      listsCommit(path) && hub.publish({ ...MODEL, "config.json": "{}" }) && response.writeHead(404).end();
    await expect(download(ID)).rejects.toMatchObject(failure("DOWNLOAD_FAILED", "changed while"));
    expect(existsSync(hub.repoDir)).toBe(false);
  });

  test.each(["v1.0", "feature/x", "refs/pr/7"])("revision %s", async (ref) => {
    const hub = await MockHub.start();
    const commit = hub.publish(MODEL, ref);
    expect(await download(`${ID}@${ref}`)).toBe(join(hub.repoDir, "snapshots", commit));
    expect(readFileSync(join(hub.repoDir, "refs", ref), "utf8")).toBe(commit);
    expect(await listModels()).toMatchObject([{ source: `${ID}@${ref}` }]);
  });

  test("a commit is never looked up twice", async () => {
    const hub = await MockHub.start();
    const folder = await download(`${ID}@${hub.commit}`);
    hub.requests = [];
    expect(await download(`${ID}@${hub.commit}`)).toBe(folder);
    expect(hub.requests).toEqual([]);
  });

  test.each(["acme/other", `${ID}@nothing`])("%s is not on the hub, and leaves no trace", async (source) => {
    const hub = await MockHub.start();
    await expect(download(source)).rejects.toMatchObject(failure("NOT_FOUND", source));
    expect(readdirSync(hub.home)).toEqual([]);
  });
});

describe("choice of files", () => {
  const config = { "config.json": "{}" };
  const index = (...shards: string[]) => ({
    "model.safetensors.index.json": JSON.stringify({ weight_map: { ...shards } }),
  });
  const clutter = {
    "README.md": "a",
    "pytorch_model.bin": "b",
    "onnx/model.safetensors": "c",
    "original/config.json": "d",
    "consolidated.safetensors": "e",
  };

  test.each([
    ["one file, with its template", MODEL, { "model-old.safetensors": "x" }],
    [
      "shards",
      {
        ...config,
        ...index("a #1.safetensors", "b.safetensors", "b.safetensors"),
        "a #1.safetensors": "1",
        "b.safetensors": "2",
      },
      { "model.safetensors": "x" },
    ],
    ["shards with no index", { ...config, "weights.00.safetensors": "1", "weights.01.safetensors": "2" }, {}],
    ["modules that nothing lists", MODEL, { "1_Pooling/config.json": "{}" }],
    ["twins and an empty file", { ...MODEL, "tokenizer_config.json": "{}", ...config, "chat_template.jinja": "" }, {}],
  ])("%s", async (_, needed, spare) => {
    const hub = await MockHub.start({ ...clutter, ...needed, ...spare });
    const folder = await download(ID);
    expect(readdirSync(folder).sort()).toEqual(Object.keys(needed).sort());
    for (const [path, content] of Object.entries(needed)) {
      expect(readFileSync(join(folder, path)).equals(Buffer.from(content))).toBe(true);
    }
    expect(Object.keys(needed)).toEqual(expect.arrayContaining(hub.fetchedFiles()));
    expect(await listModels()).toMatchObject([{ complete: true }]);
  });

  test("the modules of sentence-transformers, without their ONNX, OpenVINO and PyTorch copies", async () => {
    const modules = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"];
    modules.push("1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors");
    const copies = ["onnx/model.onnx", "onnx/config.json", "openvino/openvino_model.bin", "2_Dense/pytorch_model.bin"];
    const files = Object.fromEntries([...modules, ...copies].map((path) => [path, path]));
    const hub = await MockHub.start({ ...MODEL, ...files });
    const folder = await download(ID);
    expect(hub.fetchedFiles()).toEqual([...Object.keys(MODEL), ...modules].sort());
    for (const path of modules) expect(readFileSync(join(folder, path), "utf8")).toBe(path);

    rmSync(join(folder, "1_Pooling"), { recursive: true });
    expect(await listModels()).toMatchObject([{ complete: false }]);
    await resolveSource(ID, {});
    expect(readdirSync(join(folder, "1_Pooling"))).toEqual(["config.json"]);
  });

  test.each([
    ["no safetensors", { ...config, ...clutter }, "UNSUPPORTED"],
    ["no config", { "model.safetensors": "1" }, "INVALID_MODEL"],
    ["an absent shard", { ...MODEL, ...index("model.safetensors", "b.safetensors") }, "INVALID_MODEL"],
    ["an empty index", { ...MODEL, ...index() }, "INVALID_MODEL"],
    ["a shard outside", { ...MODEL, ...index("../../x.safetensors") }, "INVALID_MODEL"],
    ["a listed name outside", { ...config, ...index("../x.safetensors"), "../x.safetensors": "1" }, "INVALID_MODEL"],
  ])("%s is refused before any weights are fetched", async (_, files, code) => {
    const hub = await MockHub.start(files);
    await expect(download(ID)).rejects.toMatchObject(failure(code, ID));
    expect(hub.fetchedFiles().filter((file) => !file.endsWith("index.json"))).toEqual([]);
  });

  test("a hash that is a path is refused", async () => {
    const hub = await MockHub.start();
    hub.editEntry = (entry) => ({ ...entry, oid: "../outside" });
    await expect(download(ID)).rejects.toMatchObject(failure("INVALID_MODEL", "unsafe"));
    expect(readdirSync(hub.home)).toEqual([]);
  });
});
