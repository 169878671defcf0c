import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolveSource } from "../../lib/hub/index.js";
import { loadModel, loadTranscriber } from "../../lib/index.js";
import { describeWhisper } from "../../lib/speech/whisper/model.js";
import { readVocabulary } from "../../lib/speech/whisper/vocabulary.js";
import { needs } from "../audio/support.js";
import { checkpoint, newFolder } from "../model/support.js";
import { failure, ROOT, seeded } from "../support.js";
import { audioOf, expectSound, open, pathOf, REAL, silence, TINY } from "./support.js";

needs("pocketsphinx-testdata");
const original = await resolveSource(TINY, {});

/** A copy of whisper-tiny with only these of its files. */
function partOfTiny(...files: string[]): string {
  const folder = newFolder();
  for (const file of ["config.json", "model.safetensors", ...files])
    symlinkSync(join(original, file), join(folder, file));
  return folder;
}

/** A random checkpoint with a window of 3 s, and a tokenizer of bytes that lists no timestamps, as older ones do not. */
function randomCheckpoint(name: string): string {
  const folder = newFolder();
  cpSync(join(ROOT, "test/fixtures/speech/models", name), folder, { recursive: true });
  const bytes = Object.entries<number>(JSON.parse(readFileSync(join(original, "tokenizer.json"), "utf8")).model.vocab);
  const controls =
    "endoftext startoftranscript en de fr translate transcribe startoflm startofprev nospeech notimestamps";
  const added_tokens = controls.split(" ").map((control, i) => ({ id: 256 + i, content: `<|${control}|>` }));
  const model = { vocab: Object.fromEntries(bytes.filter(([, id]) => id < 256)) };
  writeFileSync(join(folder, "tokenizer.json"), JSON.stringify({ added_tokens, model }));
  return folder;
}

test.each(["transformers", "turbo", "mlx", "mlx-q4"])(
  "the %s layout gives sound and repeatable nonsense",
  async (name) => {
    const transcriber = await open(randomCheckpoint(name));
    expect(transcriber.info.languages).toEqual(["en", "de", "fr"]);
    const { below } = seeded(1);
    const noise = audioOf(silence(4).map(() => below(100) / 200));
    for (const [audio, vad] of [
      [noise, false],
      [pathOf(1), true],
    ] as const) {
      const transcript = await transcriber.transcribe(audio, { vad, words: true, prompt: "Hi" });
      expectSound(transcript);
      expect(await transcriber.transcribe(audio, { vad, words: true, prompt: "Hi" })).toEqual(transcript);
    }
  },
);

test("a checkpoint with no tokenizer and no generation config borrows and computes what it lacks", async () => {
  const transcriber = await open(partOfTiny(), { offline: true });
  const transcript = await transcriber.transcribe(pathOf(0), { vad: false, words: true });
  expect(transcript.text).toBe(REAL.clips[0].greedy.text.trim());
  expectSound(transcript);
  const elsewhere = loadTranscriber(partOfTiny(), { offline: true, cacheDir: newFolder() });
  await expect(elsewhere).rejects.toMatchObject(failure("NOT_FOUND", /tokenizer.json.*offline/));
});

test("a distilled model's stale heads are dropped, and turbo does not translate", async () => {
  const native = { vocabSize: 51_865, windowPositions: 1500, contextLength: 448, alignmentHeads: [[1, 0]] } as never;
  const vocabulary = await readVocabulary(original);
  const shaped = (decoder_layers: number) =>
    describeWhisper(
      native,
      vocabulary,
      { encoder_layers: 32, decoder_layers, decoder_attention_heads: 20 },
      {
        alignment_heads: [
          [0, 1],
          [7, 0],
        ],
      },
    );
  expect(shaped(32)).toMatchObject({
    alignmentHeads: [
      [0, 1],
      [7, 0],
    ],
    translates: true,
  });
  expect(shaped(4)).toMatchObject({ alignmentHeads: [[1, 0]], translates: false });
});

test("each loader names the other for the wrong kind of model", async () => {
  await expect(loadModel(TINY)).rejects.toMatchObject(failure("UNSUPPORTED", "loadTranscriber"));
  await expect(loadTranscriber(checkpoint("llama-f32"))).rejects.toMatchObject(failure("UNSUPPORTED", "loadModel"));
});

test.each([
  ["cut short", readFileSync(join(original, "tokenizer.json")).subarray(0, 1e6), "damaged"],
  ["of a language model", readFileSync(join(ROOT, "test/fixtures/models/tokenizer/tokenizer.json")), "Whisper"],
])("a tokenizer that is %s is refused", async (_, content, message) => {
  const folder = randomCheckpoint("mlx");
  writeFileSync(join(folder, "tokenizer.json"), content);
  await expect(loadTranscriber(folder)).rejects.toMatchObject(failure("INVALID_MODEL", message));
});

test("a tokenizer that is too large, or missing with none to borrow, is refused", async () => {
  const folder = randomCheckpoint("mlx");
  cpSync(join(original, "tokenizer.json"), join(folder, "tokenizer.json"), { dereference: true });
  await expect(loadTranscriber(folder)).rejects.toMatchObject(failure("INVALID_MODEL", "more tokens"));
  rmSync(join(folder, "tokenizer.json"));
  await expect(loadTranscriber(folder)).rejects.toMatchObject(failure("INVALID_MODEL", "tokenizer.json is missing"));
});

test("a load refuses a language model's options, reports progress, and can be aborted", async () => {
  await expect(loadTranscriber(TINY, { contextLength: 9 } as never)).rejects.toMatchObject(
    failure("INVALID_ARGUMENT", "contextLength"),
  );
  const controller = new AbortController();
  const loading = loadTranscriber(TINY, {
    signal: controller.signal,
    onProgress: ({ phase }) => controller.abort(phase),
  });
  await expect(loading).rejects.toBe("load");
});
