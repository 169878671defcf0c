import { describe, expect, test, vi } from "vitest";
import { detectSpeech } from "../../lib/index.js";
import { needs } from "../audio/support.js";
import { cleanExit, runScript, script } from "../model/child.js";
import { begin, open as openModel } from "../model/support.js";
import { failure, ROOT, SMOLLM } from "../support.js";
import { allClips, audioOf, collect, open, pathOf, share, speech, spyOnWindows, TINY } from "./support.js";

needs("pocketsphinx-testdata");
const tiny = await share({ quantize: 8 });
const long = () => audioOf(...Array(20).fill(allClips(0).samples));
const SAID = /young man/;

describe("options are honoured or refused", () => {
  test.each([
    [{ language: "klingon" }, "INVALID_ARGUMENT", "language"],
    [{ language: "translate" }, "INVALID_ARGUMENT", "language"],
    [{ language: "Cantonese" }, "UNSUPPORTED", "Cantonese"],
    [{ task: "summarise" }, "INVALID_ARGUMENT", "task"],
    [{ beams: 0 }, "INVALID_ARGUMENT", "beams"],
    [{ beams: 1e9 }, "INVALID_ARGUMENT", "beams"],
    [{ vad: "no" }, "INVALID_ARGUMENT", "vad"],
    [{ temperature: 0 }, "INVALID_ARGUMENT", "temperature"],
    [{ prompt: "a ".repeat(224) }, "CONTEXT_OVERFLOW", "224 tokens"],
    [{ prompt: "a".repeat(1e7) }, "CONTEXT_OVERFLOW", "223"],
  ])("%#", async (options, code, message) => {
    await expect(tiny.transcribe(pathOf(1), options as never)).rejects.toMatchObject(failure(code, message));
    await expect(collect(tiny.stream(pathOf(1), options as never))).rejects.toMatchObject(failure(code, message));
  });

  test("a long prompt combines with everything else", async () => {
    const prompt = `${"The family had long been settled in Sussex, and their estate was large. ".repeat(13)}He came.`;
    const { text } = await tiny.transcribe(pathOf(1), { prompt, beams: 2, words: true, fitWindow: true });
    expect(text).toMatch(SAID);
  });

  test("by detectSpeech too", async () => {
    await expect(detectSpeech(pathOf(1), { threshold: 2 })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "threshold"),
    );
    await expect(detectSpeech(long(), { signal: AbortSignal.timeout(5) })).rejects.toMatchObject({
      name: "TimeoutError",
    });
  });
});

describe.each([true, false])("with vad: %s", (vad) => {
  test("an abort or leaving the loop stops the work and frees its windows", async () => {
    const { encode, decode, held } = spyOnWindows();
    const controller = new AbortController();
    const call = tiny.transcribe(long(), { vad, signal: controller.signal });
    await vi.waitFor(() => expect(encode.mock.settledResults[0]?.type).toBe("fulfilled"), {
      timeout: 30_000,
      interval: 5,
    });
    controller.abort("enough");
    await expect(call).rejects.toBe("enough");
    for await (const _ of tiny.stream(allClips(0), { vad })) break;
    await vi.waitFor(() => expect(held.size).toBe(0), 10_000);
    decode.mockClear();
    expect((await tiny.transcribe(pathOf(1), { vad })).text).toMatch(SAID);
    expect(decode).toHaveBeenCalledOnce();
  });
});

test("dispose cancels running, waiting and live calls, and refuses later ones", async () => {
  const transcriber = await open(TINY, { quantize: 8 });
  const { encode, held } = spyOnWindows();
  const mute = {
    chunks: { [Symbol.asyncIterator]: () => ({ next: () => new Promise<never>(() => {}) }) },
    sampleRate: 16_000,
  };
  const calls = [
    ...Array.from({ length: 12 }, () => transcriber.transcribe(allClips())),
    collect(transcriber.stream(mute)),
  ];
  const outcomes = Promise.allSettled(calls);
  await vi.waitFor(() => expect(encode).toHaveBeenCalled(), { timeout: 30_000, interval: 5 });
  await Promise.all([transcriber.dispose(), transcriber[Symbol.asyncDispose]()]);
  expect(held.size).toBe(0);
  expect(await outcomes).toMatchObject(calls.map(() => ({ reason: failure("DISPOSED", "disposed") })));
  await expect(transcriber.transcribe(pathOf(1))).rejects.toMatchObject(failure("DISPOSED", "disposed"));
});

test("overlapping calls give what they give alone, from a copy of their audio, with few windows at once", async () => {
  const options = { fitWindow: true };
  const alone = [await tiny.transcribe(pathOf(1), options), await tiny.transcribe(pathOf(4), options)];
  const spies = spyOnWindows();
  const calls = Array.from({ length: 10 }, (_, i) => {
    const audio = audioOf(speech(i % 2 ? 4 : 1));
    const call = tiny.transcribe(audio, options);
    audio.samples.fill(0);
    return call;
  });
  expect(await Promise.all(calls)).toEqual(calls.map((_, i) => alone[i % 2]));
  expect(spies.mostHeld).toBeLessThanOrEqual(8);
});

test("a chat keeps streaming while a transcription runs", async () => {
  const model = await openModel(SMOLLM, { quantize: 8 });
  const reader = await begin(model.stream("Count.", { ignoreEos: true }));
  let done = false;
  const transcript = tiny.transcribe(allClips(0)).finally(() => {
    done = true;
  });
  const times = [performance.now()];
  while (!done) {
    await reader.next();
    times.push(performance.now());
  }
  await reader.return?.();
  const gaps = times.slice(1).map((time, i) => time - times[i]);
  expect(gaps.length).toBeGreaterThan(20);
  expect(Math.max(...gaps)).toBeLessThan((times[gaps.length] - times[0]) / 5);
  expect((await transcript).text).toMatch(SAID);
});

describe("the process", () => {
  const constants = { ROOT, TINY, path: pathOf(1) };
  const LOAD = "const tiny = await require(ROOT).loadTranscriber(TINY);";

  test("ends by itself with an idle transcriber", async () => {
    const body = `${LOAD} tiny.stream(path); tiny.transcribe(path).then(({ language }) => console.log(language));`;
    expect(await runScript(body, constants)).toEqual(cleanExit("en\n"));
  });

  test("may exit in mid-call", async () => {
    const exit = (ms: number) =>
      runScript(
        `${LOAD} for (let i = 0; i < 9; i++) tiny.transcribe(path); setTimeout(process.exit, ${ms}, 7);`,
        constants,
      );
    expect(await Promise.all([30, 600].map(exit))).toEqual([cleanExit("", 7), cleanExit("", 7)]);
  });

  test("outlives a worker that is terminated in mid-call", async () => {
    const post = 'require("node:worker_threads").parentPort.postMessage(0)';
    const source = script(`${LOAD} for (let i = 0; i < 9; i++) tiny.transcribe(path).then(() => ${post});`, constants);
    const body = `
      const worker = new (require("node:worker_threads").Worker)(source, { eval: true, execArgv: [] });
      await require("node:events").once(worker, "message");
      await worker.terminate();
      ${LOAD} console.log((await tiny.transcribe(path)).language);`;
    expect(await runScript(body, { ...constants, source })).toEqual(cleanExit("en\n"));
  });
});
