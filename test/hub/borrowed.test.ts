import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tokenizerFolderOf } from "../../lib/hub/index.js";
import { download, listModels, removeModel } from "../../lib/index.js";
import { failure, ID, MODEL, MockHub } from "./mock-hub.js";

const LENDER = "openai/whisper-tiny";

async function start(config: object = { n_mels: 80, n_vocab: 51_865 }, lender = LENDER) {
  const hub = await MockHub.start({ "config.json": JSON.stringify(config), "weights.npz": "arrays" });
  hub.publish(MODEL, "main", lender);
  return hub;
}

test.each([
  [{ n_mels: 80, n_vocab: 51_864 }, "openai/whisper-tiny.en"],
  [{ model_type: "whisper", vocab_size: 51_865 }, LENDER],
  [{ model_type: "whisper", n_mels: 128, n_vocab: 51_866 }, "openai/whisper-large-v3-turbo"],
])("%j borrows only the tokenizer of %s, and then works offline", async (config, lender) => {
  const hub = await start(config, lender);
  const options = { cacheDir: join(hub.home, "mine"), token: "hf_mine" };
  const folder = await download(ID, options);
  expect(hub.fetchedFiles()).toEqual(["config.json", "tokenizer.json", "weights.npz"]);
  expect(new Set(hub.requests.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer hf_mine"]));
  expect(await listModels(options)).toMatchObject([{ source: ID, complete: true }]);
  const borrowed = await tokenizerFolderOf(folder, { ...options, offline: true });
  expect(borrowed).toContain(join(options.cacheDir, `models--${lender.replace("/", "--")}`));
  expect(readdirSync(borrowed)).toEqual(["tokenizer.json"]);
});

test("the lender can be downloaded whole, removed, and borrowed from again", async () => {
  const hub = await start();
  const folder = await download(ID);
  expect(readdirSync(await download(LENDER))).toHaveLength(4);
  expect(await listModels()).toMatchObject([{ complete: true }, { source: LENDER, complete: true }]);
  await removeModel(LENDER);
  expect(await listModels()).toMatchObject([{ source: ID, complete: false }]);
  hub.requests = [];
  await expect(tokenizerFolderOf(folder, { offline: true })).rejects.toMatchObject(failure("NOT_FOUND", LENDER));
  expect(hub.requests).toEqual([]);
  await tokenizerFolderOf(folder, {});
  expect(await listModels()).toMatchObject([{ source: ID, complete: true }]);
});

test("a snapshot with no listing needs no tokenizer of its own", async () => {
  const hub = await start();
  const folder = await download(ID);
  rmSync(join(hub.repoDir, "trees"), { recursive: true });
  expect(await download(ID, { offline: true })).toBe(folder);
});
