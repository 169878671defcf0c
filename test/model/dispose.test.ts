import { pbkdf2 } from "node:crypto";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { failure, SMOLLM } from "../support.js";
import { cleanExit, runScript } from "./child.js";
import { begin, checkpoint, collect, drain, ENDLESS, open, roomy, VOCAB } from "./support.js";

const disposed = failure("DISPOSED", "model");

test.each(["", "mlx"])("dispose cancels running and waiting work, on the kernels %j", async (kernels) => {
  const [model, other] = [await open(roomy(), { kernels, maxConcurrency: 2 }), await open(roomy())];
  const neighbour = await begin(other.stream("Hi", ENDLESS));
  const [session, chat, unread] = [model.session(), model.chat(), model.stream("Hi")];
  const logits = await session.forward([1]);
  const calls = Promise.allSettled([
    drain(await begin(model.stream("Hi", ENDLESS))),
    session.forward(new Uint32Array(150_000)),
    model.generate(Uint32Array.of(1), ENDLESS),
    chat.send("Hi", ENDLESS),
    model.tokenize("Hi"),
  ]);
  await Promise.all([model.dispose(), model.dispose(), model[Symbol.asyncDispose]()]);
  expect(await calls).toMatchObject(Array(5).fill({ reason: disposed }));

  for (const call of [
    () => model.generate("Hi"),
    () => collect(unread),
    () => model.tokenize("Hi"),
    () => model.detokenize([1]),
    () => chat.send("Hi"),
    () => session.forward([1]),
    async () => model.session(),
    async () => model.chat(),
  ]) {
    await expect(call()).rejects.toMatchObject(disposed);
  }
  await session.dispose();
  expect(chat.messages).toEqual([]);
  expect(await logits.data()).toHaveLength(VOCAB);
  expect(await neighbour.next()).toMatchObject({ done: false });
});

test("a model lives out its life while libuv's pool is busy", async () => {
  let busy = true;
  const hogs = Array.from({ length: 6 }, async () => {
    while (busy) await promisify(pbkdf2)("a", "b", 2000, 32, "sha512");
  });
  try {
    const model = await open(checkpoint("llama-q4"));
    expect((await model.generate("Hi", { maxTokens: 4, ignoreEos: true })).tokens).toHaveLength(4);
    await model.dispose();
  } finally {
    busy = false;
    await Promise.all(hogs);
  }
});

const MEGABYTES = "const megabytes = () => (gc(), process.memoryUsage.rss() / 1e6);";

test("50 rounds of load, answer and dispose do not grow the process", async () => {
  const outcome = await runScript(
    `${MEGABYTES}
    const sizes = [];
    for (let round = 0; round < 50; round++) {
      const model = await loadModel(folder);
      await model.generate("Hi", { maxTokens: 3 });
      await model.dispose();
      sizes.push(megabytes());
    }
    console.log(Math.min(...sizes.slice(40)) - Math.min(...sizes.slice(10, 20)));`,
    { folder: checkpoint("llama-f32") },
  );
  expect(outcome).toEqual(cleanExit(expect.stringMatching(/\d/)));
  // The weights alone would add 13 MB over those 30 rounds.
  expect(Number(outcome.stdout)).toBeLessThan(8);
});

test.each([
  ["is disposed of", "await model.dispose(); globalThis.kept = model;"],
  ["is collected", ""],
])("a model that %s gives its memory back", async (_, ending) => {
  const outcome = await runScript(
    `${MEGABYTES}
    const loaded = await (async () => {
      const model = await loadModel(SMOLLM, { device: "cpu" });
      await model.generate("Hi", { maxTokens: 1, signal: (globalThis.lasting = new AbortController()).signal });
      await model.session().forward([1]);
      const size = megabytes();
      ${ending}
      return size;
    })();
    for (let i = 0; i < 200 && loaded - megabytes() < 260; i++) await new Promise((wake) => setTimeout(wake, 50));
    console.log(loaded - megabytes());`,
    { SMOLLM },
  );
  expect(outcome).toEqual(cleanExit(expect.any(String)));
  expect(Number(outcome.stdout)).toBeGreaterThan(250);
});

test("a model that only its running call and its session hold is not collected", async () => {
  const outcome = await runScript(
    `const collecting = setInterval(gc, 10);
    const [reply, session] = await loadModel(folder).then((model) => [
      model.generate("Hi", { maxTokens: 300, ignoreEos: true }),
      model.session(),
    ]);
    console.log((await reply).tokens.length);
    await new Promise((wake) => setTimeout(wake, 50));
    console.log((await session.forward([1])).shape[0]);
    clearInterval(collecting);`,
    { folder: checkpoint("llama-f32") },
  );
  expect(outcome).toEqual(cleanExit(`300\n${VOCAB}\n`));
});
