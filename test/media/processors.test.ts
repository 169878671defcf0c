import { describe, expect, test } from "vitest";
import { needs } from "../audio/support.js";
import { failure } from "../support.js";
import { digest, expected, image, partOf, pattern, preprocessor, tiny, video } from "./support.js";

// There is no tolerance here: ids and pixels are compared by their hashes.

test("every way to store a picture gives Pillow's pixels", async () => {
  // Tokens of one pixel leave every size as it is.
  const settings = { patch_size: 1, merge_size: 1, size: { shortest_edge: 1, longest_edge: 1e6 } };
  const read = await preprocessor(tiny("qwen3_vl", { "preprocessor_config.json": settings }));
  const found = {};
  for (const name of Object.keys(expected("formats"))) {
    const [{ height, width, pixels }] = (await read(image(name))).pictures;
    found[name] = { size: [height, width], hash: digest(pixels) };
  }
  expect(found).toEqual(expected("formats"));
});

describe.each(Object.entries<{ changes; cases }>(expected("sizes")))(
  "%s, as published",
  (family, { changes, cases }) => {
    const check = async (one) => {
      const read = await preprocessor(tiny(family, changes));
      const { ids, pictures } = await read("See ", await partOf(one.part), "?");
      const items = pictures.map(({ pixels }) => digest(pixels).slice(0, 8)).join(" ");
      expect({ part: one.part, tokens: ids.length, ids: digest(ids), items }).toEqual(one);
    };
    const named = cases.map((one) => [JSON.stringify(one.part), one]);
    const isFile = ([, one]) => typeof one.part.video === "string";
    test.each(named.filter((one) => !isFile(one)))("%s has transformers' ids and pixels", (_, one) => check(one));
    for (const [name, one] of named.filter(isFile)) {
      describe("through ffmpeg", () => {
        needs("ffmpeg");
        test(`${name} has transformers' ids and pixels`, () => check(one));
      });
    }
  },
);

test("maxTokens bounds any shape, or is refused", async () => {
  const read = await preprocessor(tiny("qwen3_vl"));
  for (const [height, width] of [
    [3, 5],
    [2, 399],
    [300, 7],
    [90, 100],
  ]) {
    for (const maxTokens of [1, 4, 5, 30]) {
      const { items } = await read(image(await pattern(height, width), { maxTokens }));
      expect(items[0].length).toBeLessThanOrEqual(maxTokens);
    }
  }
  for (const [family, least] of Object.entries({ idefics3: 16, gemma3: 25, gemma4: 70 })) {
    const other = await preprocessor(tiny(family));
    await expect(other(image("plain.png", { maxTokens: least - 1 }))).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", `needs ${least}`),
    );
  }
  await expect(read(image(await pattern(1, 201)))).rejects.toMatchObject(failure("UNSUPPORTED", "201 × 1 pixels"));
});

test("a list of frames is thinned evenly, keeps its times, and takes its first frame's size", async () => {
  const frames = await Promise.all([0, 1, 2, 3, 4, 5, 6].map((seed) => pattern(16 + seed, 24, seed)));
  const qwen = await preprocessor(tiny("qwen3_vl"));
  const thinned = await qwen(video(frames, { fps: 1, maxFrames: 4 }));
  expect(thinned.text.match(/[\d.]+ seconds/g)).toEqual(["1.0 seconds", "5.0 seconds"]);
  expect(thinned.items).toEqual(
    (
      await qwen(
        video(
          [0, 2, 4, 6].map((i) => frames[i]),
          { fps: 0.5 },
        ),
      )
    ).items,
  );
  expect(thinned.pictures.map(({ frames, height }) => [frames, height])).toEqual([
    [2, 16],
    [2, 16],
  ]);
  expect((await qwen(video(frames.slice(0, 1)))).pictures).toMatchObject([{ frames: 2 }]);

  const gemma = await preprocessor(tiny("gemma4"));
  expect((await gemma(video(frames, { fps: 0.05, maxFrames: 2 }))).text.match(/\d\d:\d\d/g)).toEqual([
    "00:00",
    "01:00",
  ]);
});
