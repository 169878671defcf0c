// What is done with a window's tokens, with the tokens scripted: a real model seldom takes these paths on demand.

import { expect, test } from "vitest";
import { resolveSource } from "../../lib/hub/index.js";
import { readVocabulary } from "../../lib/speech/whisper/vocabulary.js";
import { needs } from "../audio/support.js";
import { allClips, audioOf, expectSound, pathOf, share, silence, speech, spyOnWindows, TINY } from "./support.js";

needs("pocketsphinx-testdata");
const tiny = await share({ quantize: 8 });
const vocabulary = await readVocabulary(await resolveSource(TINY, {}));
const PLAIN = { vad: false, language: "en" };

/** A number is a timestamp. */
function reply(parts: (string | number)[], meanLogprob = -0.1, noSpeech = 0) {
  const tokens = parts.flatMap((part) =>
    typeof part === "string" ? vocabulary.encode(part) : 50_364 + Math.round(part * 50),
  );
  return { tokens: Uint32Array.from(tokens), logprob: meanLogprob * (tokens.length + 1), noSpeech };
}

/** The last reply repeats. */
function script(...replies: ReturnType<typeof reply>[]) {
  const { encode, decode } = spyOnWindows();
  decode.mockImplementation(async () => (replies.length > 1 ? replies.shift() : replies[0]) as never);
  const contexts = () => decode.mock.calls.map(([context]) => vocabulary.decode(context));
  const attempts = () => decode.mock.calls.map(([, , { temperature, width }]) => [temperature, width]);
  return { encode, contexts, attempts };
}

const LOOP = reply([0, " again".repeat(50), 2]);

test("repetitive or unlikely text is sampled again, hotter, from the same window", async () => {
  const { encode, attempts } = script(LOOP, reply([0, " Maybe.", 2], -1.1), reply([0, " Yes.", 2]));
  expect((await tiny.transcribe(pathOf(1), { ...PLAIN, beams: 3 })).text).toBe("Yes.");
  expect(attempts()).toEqual([
    [0, 3],
    [0.2, 5],
    [0.4, 5],
  ]);
  expect(encode).toHaveBeenCalledOnce();
});

test("unlikely text is dropped if the model hears no speech, and likely text is not", async () => {
  const { attempts } = script(reply([0, " Thanks.", 2], -1.1, 0.9), reply([0, " Thanks.", 2], -0.5, 0.9));
  expect(await tiny.transcribe(audioOf(silence(35)), PLAIN)).toMatchObject({ segments: [{ start: 30, end: 32 }] });
  expect(attempts()).toHaveLength(2);
});

test("a window follows the prompt and the text before it, unless that was sampled hot", async () => {
  const { contexts } = script(
    reply([0, " One.", 20, 20, " Tw"]),
    LOOP,
    LOOP,
    LOOP,
    reply([0, " Two.", 9]),
    reply([0, " Three.", 30]),
  );
  const { segments } = await tiny.transcribe(audioOf(silence(55)), { ...PLAIN, prompt: "<|de|> Count:\n" });
  expect(segments.map(Object.values)).toEqual([
    [0, 20, " One."],
    [20, 29, " Two."],
    [50, 55, " Three."],
  ]);
  expect(contexts()).toEqual([" <|de|> Count:", ...Array(4).fill(" <|de|> Count: One."), ""]);
});

test.each([true, false])("timestamps that go nowhere still come to an end (vad: %s)", async (vad) => {
  const { encode } = script(reply([0, " a", 0, 0]));
  expectSound(await tiny.transcribe(audioOf(speech(1).subarray(0, 16_000)), { language: "en", vad, fitWindow: true }));
  expect(encode.mock.calls.length).toBeLessThanOrEqual(5);
});

test("speech that the model stops short of gets another window, and silence does not", async () => {
  const { encode, contexts } = script(reply([0, " One.", 3]), reply([0, " Two.", 4, 4]));
  const { segments } = await tiny.transcribe(pathOf(0), { language: "en", prompt: "Count:" });
  expect(segments.map(Object.values)).toEqual([
    [0, 3, " One."],
    [3, 7, " Two."],
  ]);
  expect(contexts()).toEqual([" Count:", " Count:"]);
  expect(encode).toHaveBeenCalledTimes(2);
});

test("a fitted window that repeats itself is encoded in full", async () => {
  const { encode, attempts } = script(LOOP, reply([0, " Yes.", 2]));
  expect((await tiny.transcribe(pathOf(1), { ...PLAIN, fitWindow: true })).text).toBe("Yes.");
  expect(encode.mock.calls).toEqual([[expect.any(Number)], []]);
  expect(attempts()).toEqual([
    [0, 1],
    [0, 1],
  ]);
});

test("a failure in one window of a batch frees them all", async () => {
  const { decode, held } = spyOnWindows();
  const error = new Error("lost");
  decode.mockRejectedValueOnce(error);
  const { samples } = allClips(0);
  await expect(tiny.transcribe(audioOf(samples, samples))).rejects.toBe(error);
  expect(held.size).toBe(0);
});
