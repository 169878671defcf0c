import { join } from "node:path";
import { Tokenizer } from "tokenizers";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import type { Codec } from "../../lib/text/index.js";
import { compile } from "../../lib/text/jinja.js";
import { failure, SMOLLM, seeded } from "../support.js";
import { expected, folderOf, open } from "./support.js";

describe.each(Object.entries(expected.tokenizers))("%s", (name, reference) => {
  let codec: Codec;
  let library: Tokenizer;
  beforeAll(async () => {
    const folder = await folderOf(name);
    codec = await open(folder);
    library = Tokenizer.fromFile(join(folder, "tokenizer.json"));
  });

  test.each(Object.entries(expected.chats))("chat: %s", async (title, { messages, ...options }) => {
    const templateArgs = { date_string: "1 May 2031", ...options.templateArgs };
    const encoding = codec.encode(messages, { ...options, templateArgs });
    const result = reference.chats[title];
    if ("refusal" in result) return expect(encoding).rejects.toMatchObject(failure("INVALID_ARGUMENT", result.refusal));
    const ids = await encoding;
    if (name === "llama3" || name === "gemma2" || name === SMOLLM) expect(codec.decode(ids)).toBe(result.text);
    expect([...ids]).toEqual(result.ids);
  });

  test("raw text", async () => {
    for (const { text, ids } of reference.raw) expect([...(await codec.encode(text, { raw: true }))]).toEqual(ids);
  });

  test("decoding, of broken characters and unknown ids too", () => {
    for (const { ids, text } of reference.decoded) expect(codec.decode(ids), `${ids}`).toBe(text);
  });

  test("a stream sends each character once and whole, and no control token", () => {
    for (const [index, { ids }] of reference.raw.entries()) {
      const decoder = codec.decoder("text");
      const chunks = [...ids.map((id) => decoder.push(id)), decoder.end()];
      expect(chunks.join("")).toBe(reference.streamed[index]);
      for (const chunk of chunks) expect(chunk).not.toMatch(/[\p{Surrogate}\ufffd]/u);
    }
  });

  test("long text, encoded in pieces, gets the ids of one pass", async () => {
    const eos = codec.decode(codec.stopTokens.slice(0, 1));
    const pieces = [..."the| the|answer| |  |\n|\n\n|.|1|2345|森|。|，|👍🏽|e\u0301|'s|\t|\r\n".split("|"), eos];
    const text = seeded(1).text(pieces, 30_000);
    expect([...(await codec.encode(text, { raw: true }))]).toEqual((await library.encode(text)).getIds());
  });

  test("a user's text never adds a control token, and all of it arrives", async () => {
    const controls = new Set(Object.values(reference.controls));
    const controlsIn = (ids: Uint32Array) => [...ids].filter((id) => controls.has(id));
    const frame = controlsIn(await codec.encode("x", {}));
    const spellings = Object.keys(reference.controls);
    const pieces = [...spellings, ...spellings.flatMap((s) => [s.slice(0, 2), s.slice(2)]), "a", "<", ">"];
    const random = seeded(2);
    for (let round = 0; round < 50; round++) {
      const texts = [random.text(pieces, 3), random.text(pieces, 3)];
      const content = texts.map((text) => ({ type: "text" as const, text }));
      const ids = await codec.encode([{ role: "user", content }], {});
      expect(controlsIn(ids)).toEqual(frame);
      expect(codec.decode(ids)).toContain(texts.join(""));
    }
  });
});

describe("Jinja", () => {
  afterEach(() => vi.useRealTimers());

  test.each(expected.snippets)("$source", ({ source, text }) => {
    expect(compile(source)(expected.snippetVariables)).toBe(text);
  });

  test("strftime_now is in English and local time", () => {
    vi.setSystemTime(new Date(2031, 8, 3, 15, 4, 5));
    const render = compile("{{ strftime_now('%d %b %Y|%A, %B %-d|%F %T|%I%p %%') }}");
    expect(render({})).toBe("03 Sep 2031|Wednesday, September 3|2031-09-03 15:04:05|03PM %");
  });
});
