import { copyFileSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { ModelOptions } from "../../lib/index.js";
import { checkpoint, lastLogits, newFolder, open, referenceOf, relativeError } from "../model/support.js";
import { FLOAT16_CACHE } from "../model/tolerances.js";
import { failure } from "../support.js";
import { flipBit, idsOf, joined, PAGE, qwen, SAVED, TOKEN_BYTES } from "./support.js";

const tokens = idsOf(1, 300);
const newPath = () => join(newFolder(), "chat.session");
const openAlone = (folder: string, options?: ModelOptions) =>
  open(folder, { device: "cpu", prefixCache: false, ...options });

describe.each([
  ["qwen3-bf16", { layout: "paged" }],
  ["qwen3-bf16", { layout: "contiguous", encoding: "int8" }],
  ["qwen3-sliding", { layout: "paged", encoding: "turbo" }],
  ["qwen3-sliding", { layout: "contiguous" }],
] as const)("with %s and %j", (name, kvCache) => {
  test("forks and their parent go their own ways", async () => {
    const model = await openAlone(qwen(name), { kvCache });
    const cold = (...parts: ArrayLike<number>[]) => lastLogits(model.session(), joined(...parts));
    const parent = model.session();
    const [, first, , second] = await Promise.all([
      parent.forward(tokens),
      parent.fork(),
      parent.rewind(70),
      parent.fork(),
    ]);
    expect([parent.length, first.length, second.length]).toEqual([70, 300, 70]);
    expect(await Promise.all([lastLogits(parent, [1]), lastLogits(first, [2]), lastLogits(second, [3])])).toEqual([
      await cold(tokens.subarray(0, 70), [1]),
      await cold(tokens, [2]),
      await cold(tokens.subarray(0, 70), [3]),
    ]);
    const grandchild = await first.fork();
    await Promise.all([parent.dispose(), first.dispose()]);
    expect(await lastLogits(grandchild, [4])).toEqual(await cold(tokens, [2, 4]));
  });

  test.each([0, 200, 300])("a session of %i tokens is saved, and goes on in another model", async (length) => {
    const [session, path] = [(await openAlone(qwen(name), { kvCache })).session(), newPath()];
    const [, , , expected] = await Promise.all([
      session.forward(tokens),
      session.rewind(length),
      session.save(path),
      lastLogits(session, [5, 6]),
    ]);
    expect(statSync(path).mode & 0o777).toBe(0o600);
    const loaded = await (await openAlone(qwen(name), { kvCache })).loadSession(path);
    expect(loaded.length).toBe(length);
    expect(await lastLogits(loaded, [5, 6])).toEqual(expected);
  });
});

test("paged forks share their memory", async () => {
  const model = await openAlone(qwen());
  const parent = model.session();
  await parent.forward(idsOf(1, 16 * PAGE + 5));
  const before = model.stats().memoryBytes;
  const forks = await Promise.all([1, 2, 3].map(() => parent.fork()));
  for (const fork of forks) await fork.forward([1]);
  expect(model.stats().memoryBytes - before).toBeLessThan(4 * PAGE * TOKEN_BYTES);
});

describe("a saved session", () => {
  async function saved() {
    const [model, path] = [await openAlone(qwen()), newPath()];
    const session = model.session();
    await session.forward(tokens);
    await session.save(path);
    return { model, path, session };
  }

  test("of version 1 still opens", async () => {
    const { tokens, positions, logits } = await referenceOf("qwen3-bf16");
    const session = await (await openAlone(checkpoint("qwen3-bf16"))).loadSession(join(SAVED, "v1.session"));
    expect(session.length).toBe(16);
    const next = await lastLogits(session, tokens.subarray(16, 17));
    expect(relativeError([next], [logits[positions.indexOf(16)] as Float32Array])).toBeLessThan(FLOAT16_CACHE);
  });

  test("of a later version is UNSUPPORTED", async () => {
    const [bytes, path] = [readFileSync(join(SAVED, "v1.session")), newPath()];
    bytes.writeUInt32LE(2, 8);
    writeFileSync(path, bytes);
    await expect((await openAlone(qwen())).loadSession(path)).rejects.toMatchObject(
      failure("UNSUPPORTED", "version 2"),
    );
  });

  test("is computed again under other weights or another encoding", async () => {
    const { path } = await saved();
    const others = [openAlone(qwen("qwen3-sliding")), openAlone(qwen(), { kvCache: { encoding: "int4" } })];
    for (const model of await Promise.all(others)) {
      const logits = await lastLogits(await model.loadSession(path), [5]);
      expect(logits).toEqual(await lastLogits(model.session(), joined(tokens, [5])));
    }
  });

  test("survives damage to its cache, and names damage to its tokens", async () => {
    const { model, path, session } = await saved();
    const expected = await lastLogits(session, [5]);
    const damaged = (damage: (copy: string) => void) => {
      const copy = newPath();
      copyFileSync(path, copy);
      damage(copy);
      return model.loadSession(copy);
    };
    expect(await lastLogits(await damaged((copy) => flipBit(copy, 0.5)), [5])).toEqual(expected);
    expect(await lastLogits(await damaged((copy) => truncateSync(copy, 50_000)), [5])).toEqual(expected);
    const refusal = failure("IO_FAILED", "chat.session");
    await expect(damaged((copy) => flipBit(copy, 800 / statSync(path).size))).rejects.toMatchObject(refusal);
    await expect(damaged((copy) => truncateSync(copy, 800))).rejects.toMatchObject(refusal);
  });

  test("is refused by another type of model, and by too short a context", async () => {
    const { path } = await saved();
    const [llama, short] = [await openAlone(checkpoint("llama-f32")), await openAlone(qwen(), { contextLength: 299 })];
    await expect(llama.loadSession(path)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "qwen3"));
    await expect(short.loadSession(path)).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "300"));
  });

  test("replaces an older one whole, and leaves nothing behind when it cannot be written", async () => {
    const { model, path, session } = await saved();
    await session.rewind(3);
    await session.save(path);
    expect((await model.loadSession(path)).length).toBe(3);
    const folder = join(path, "..");
    for (const bad of [folder, join(folder, "missing/x")]) {
      await expect(session.save(bad)).rejects.toMatchObject(failure("IO_FAILED", folder));
    }
    expect(readdirSync(folder)).toEqual(["chat.session"]);
    expect((await session.forward([1])).shape).toEqual([301]);
  });
});

test("what is no session, or no path, is refused", async () => {
  const [model, path] = [await openAlone(qwen()), newPath()];
  await expect(model.loadSession(path)).rejects.toMatchObject({ message: expect.stringContaining(path) });
  for (const content of ["", "Dear diary", readFileSync(join(SAVED, "v1.checkpoint"))]) {
    writeFileSync(path, content);
    await expect(model.loadSession(path)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "session"));
  }
  for (const bad of ["", "a\0b", 5, undefined] as string[]) {
    await expect(model.loadSession(bad)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "path"));
    await expect(model.session().save(bad)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "path"));
  }
});

test("disposing of the model ends forks, saves and loads", async () => {
  const model = await openAlone(qwen());
  const session = model.session();
  const fork = await session.fork();
  const calls = Promise.allSettled([
    session.fork(),
    fork.save(newPath()),
    model.loadSession(join(SAVED, "v1.session")),
  ]);
  await model.dispose();
  expect(await calls).toMatchObject(Array(3).fill({ reason: { code: "DISPOSED" } }));
  await expect(fork.forward([1])).rejects.toMatchObject({ code: "DISPOSED" });
});
