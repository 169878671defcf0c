import { createReadStream } from "node:fs";
import { toFile } from "openai";
import { describe, expect, test, vi } from "vitest";
import { formatTranscript } from "../../lib/index.js";
import { kindOf } from "../../lib/server/kind.js";
import { needs } from "../audio/support.js";
import { pathOf, share, TINY } from "../speech/support.js";
import { all, openServer, refused, send, shareServer } from "./support.js";

describe("speech", async () => {
  needs("pocketsphinx-testdata");
  const whisper = await share({ quantize: 8 });
  const { client, server } = await shareServer({ models: { whisper } });
  const request = (fields: object) => ({ model: "whisper", file: createReadStream(pathOf(1)), ...fields });
  const ask = (fields: object = {}) => client.audio.transcriptions.create(request(fields));

  test("a recording gives its text, segments and words", async () => {
    expect(await kindOf(TINY, {})).toBe("transcriber");
    const spy = vi.spyOn(whisper, "transcribe");
    const answer = await ask({ response_format: "verbose_json", timestamp_granularities: ["word", "segment"] });
    const transcript = await spy.mock.results[0].value;
    const { text, duration, segments } = transcript;
    expect(text).toMatch(/young man/i);
    expect(answer).toMatchObject({ task: "transcribe", language: "english", text, duration, segments: [{ id: 0 }] });
    expect(answer).toHaveProperty(
      "words",
      segments[0].words.map(({ text, start, end }) => ({ word: text.trim(), start, end })),
    );

    // The other formats need no further run of the model.
    spy.mockResolvedValue(transcript);
    expect(await ask({ temperature: 0, prompt: "", chunking_strategy: "auto" })).toMatchObject({ text });
    expect(await ask({ response_format: "text" })).toBe(`${text}\n`);
    for (const format of ["srt", "vtt"] as const) {
      expect(await ask({ response_format: format, language: "en" })).toBe(formatTranscript(transcript, format));
    }
    expect(spy.mock.lastCall[1]).toMatchObject({ task: "transcribe", language: "en", words: false });
    await client.audio.translations.create(request({ prompt: "Austen" }));
    expect(spy.mock.lastCall[1]).toMatchObject({ task: "translate", prompt: "Austen" });
    spy.mockRestore();
  });

  test("a stream's deltas join to its text", async () => {
    const events = await all(client.audio.transcriptions.create({ ...request({ language: "en" }), stream: true }));
    const text = events.map((event) => (event.type === "transcript.text.delta" ? event.delta : "")).join("");
    expect(text).toMatch(/young man/i);
    expect(events.at(-1)).toEqual({ type: "transcript.text.done", text });
  });

  test("what cannot be done is refused", async () => {
    const file = await toFile(Buffer.from("Not audio at all."), "notes.wav");
    for (const [fields, param] of [
      [{ file }, "file"],
      [{ file, stream: true }, "file"],
      [{ file: pathOf(1) }, "file"],
      [{ language: "Klingon" }, "language"],
      [{ temperature: 0.5 }, "temperature"],
      [{ timestamp_granularities: ["word"] }, "timestamp_granularities"],
      [{ response_format: "diarized_json" }, "response_format"],
      [{ include: ["logprobs"] }, "include"],
    ] as const) {
      await expect(ask(fields)).rejects.toMatchObject(refused(400, param));
    }
    const body = JSON.stringify({ file: pathOf(1) });
    expect(await send(`${server.url}/v1/audio/transcriptions`, { body })).toMatchObject(
      refused(400, null, "multipart"),
    );
    const small = await openServer({ models: { whisper }, maxUploadBytes: 1000 });
    await expect(small.client.audio.transcriptions.create(request({}))).rejects.toMatchObject(refused(413, null));
  });
});
