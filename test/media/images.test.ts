import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { runInNewContext } from "node:vm";
import sharp from "sharp";
import { expect, test } from "vitest";
import { checkPrompt } from "../../lib/text/index.js";
import { newFolder } from "../model/support.js";
import { failure } from "../support.js";
import { audio, bytesOf, dataUrlOf, image, pathOf, preprocessor, tiny, user, video } from "./support.js";

const PNG = bytesOf("plain.png");
const qwen = tiny("qwen3_vl");

test("bytes, a Blob, a data: URL and a file: URL are the same image", async () => {
  const read = await preprocessor(qwen);
  const { items } = await read(image(PNG));
  const foreign = runInNewContext("Uint8Array").from(PNG);
  const url = dataUrlOf("plain.png");
  const wrapped = url.replace(/.{76}/g, "$&\r\n");
  for (const form of [foreign, new Blob([PNG]), url, wrapped, new URL(url), pathToFileURL(pathOf("plain.png"))]) {
    expect((await read(image(form))).items).toEqual(items);
  }
});

test("16 bits, interlacing, a profile and bytes after the end change nothing", async () => {
  const read = await preprocessor(qwen);
  const keyOf = async (file: Uint8Array | Promise<Uint8Array>) => (await read(image(await file))).items[0].key;
  const grey = await sharp(PNG).toColourspace("b-w").png().toBuffer();
  const jpeg = bytesOf("plain.jpg");
  // Some cameras leave bytes between two segments.
  const padded = Buffer.concat([
    jpeg.subarray(0, 20),
    Buffer.alloc(3),
    jpeg.subarray(20),
    Buffer.from("a motion photo"),
  ]);
  const pairs = [
    [PNG, await sharp(PNG).toColourspace("rgb16").png().toBuffer()],
    [grey, await sharp(grey).toColourspace("grey16").png().toBuffer()],
    [bytesOf("alpha.png"), await sharp(bytesOf("alpha.png")).toColourspace("rgb16").png().toBuffer()],
    [PNG, await sharp(PNG).png({ progressive: true }).toBuffer()],
    [PNG, await sharp(PNG).withIccProfile("srgb").png().toBuffer()],
    [jpeg, padded],
  ];
  expect((await sharp(pairs[1][1]).metadata()).depth).toBe("ushort");
  for (const [i, [clean, other]] of pairs.entries())
    expect(await keyOf(other), `pair ${i}`).toEqual(await keyOf(clean));
  expect(await keyOf(grey)).not.toEqual(await keyOf(PNG));
});

test.each(["plain.png", "plain.jpg", "progressive.jpg", "plain.webp", "plain.gif"])(
  "%s, cut off, is named",
  async (name) => {
    const read = await preprocessor(qwen);
    const whole = bytesOf(name);
    for (const length of [14, Math.floor(0.9 * whole.length)]) {
      await expect(read(image(PNG), "and", image(whole.subarray(0, length)))).rejects.toMatchObject(
        failure("INVALID_MEDIA", "prompt[0].content[2]: The image is damaged or cut off"),
      );
    }
  },
);

/** A JPEG that states this size. */
function stating(width: number, height: number): Buffer {
  const file = bytesOf("plain.jpg");
  const frame = file.indexOf(Buffer.of(0xff, 0xc0));
  file.writeUInt16BE(height, frame + 5);
  file.writeUInt16BE(width, frame + 7);
  return file;
}

test("what is no image that can be read says why", async () => {
  const read = await preprocessor(qwen);
  const folder = newFolder();
  const url = (name: string) => pathToFileURL(join(folder, name));
  mkdirSync(url("folder.png"));
  writeFileSync(url("large.png"), PNG);
  truncateSync(url("large.png"), 251e6);
  for (const [part, code, message] of [
    [image(new Uint8Array()), "INVALID_MEDIA", "is empty"],
    [image(Buffer.from("<html>Not found</html>")), "INVALID_MEDIA", "does not start like a PNG, JPEG, WebP or GIF"],
    [image(stating(12_000, 10_001)), "INVALID_MEDIA", "12000 × 10001 pixels, but the limit is 120 million"],
    [image(Buffer.from('<?xml version="1.0"?>\n<svg/>')), "UNSUPPORTED", "an SVG drawing. Convert it"],
    [image(await sharp(PNG).tiff().toBuffer()), "UNSUPPORTED", "a TIFF image"],
    [image(Buffer.from("\0\0\0\x18ftypheic")), "UNSUPPORTED", "a HEIC image"],
    [image(url("absent.png")), "NOT_FOUND", `(${join(folder, "absent.png")})`],
    [image(url("folder.png")), "INVALID_ARGUMENT", "a folder"],
    [image(url("large.png")), "INVALID_MEDIA", "the limit is 250 MB"],
    [video([PNG, PNG.subarray(0, 99)]), "INVALID_MEDIA", "prompt[0].content[0]: video[1]: The image is damaged"],
  ] as const) {
    await expect(read(part)).rejects.toMatchObject(failure(code, message));
  }
  expect((await read(image(PNG))).items).toHaveLength(1);
});

const parsed = (value: unknown) => JSON.parse(JSON.stringify(value));

test.each([
  [{ type: "image", image: pathOf("plain.png") }, "pathToFileURL"],
  [parsed(image(pathToFileURL(pathOf("plain.png")))), "a file: URL object"],
  [parsed(video([pathToFileURL(pathOf("plain.png"))])), "content[0].video[0] must be"],
  [parsed(audio(pathToFileURL(pathOf("chirp.wav")))), "a file: URL object"],
  [parsed(image(PNG)), "content[0].image must be a file's bytes"],
  [image("https://example.invalid/a.png"), "nothing is fetched"],
  [image(new URL("https://example.invalid/a.png")), "nothing is fetched"],
  [image("data:image/svg+xml,<svg/>"), "in base64"],
  [{ type: "image" }, "content[0].image must be"],
  [{ type: "picture" }, "content[0].type"],
  [image(PNG, { fps: 1 }), 'no option "fps"'],
  [image(PNG, { maxTokens: 0 }), "content[0].maxTokens must be"],
  [video([]), "at least one frame"],
  [audio({ samples: new Float32Array(9) }), "content[0].audio.sampleRate"],
])("a part of the wrong form is refused at the call: %#", (part, message) => {
  expect(() => checkPrompt([user(part)], {})).toThrow(expect.objectContaining(failure("INVALID_ARGUMENT", message)));
});

test("a prompt's files are counted, and copied at the call", () => {
  const many = [user(video(Array(1000).fill(PNG)), image(PNG))];
  expect(() => checkPrompt(many, {})).toThrow(
    expect.objectContaining(failure("INVALID_ARGUMENT", "more than 1000 files")),
  );
  const large = Array(11).fill(image(new Blob(Array(100).fill(new Blob([new Uint8Array(1e6)])))));
  expect(() => checkPrompt([user(...large)], {})).toThrow(
    expect.objectContaining(failure("INVALID_ARGUMENT", "With prompt[0].content[10].image")),
  );
  const bytes = new Uint8Array(PNG);
  const copy = checkPrompt([user(image(bytes))], {});
  bytes.fill(0);
  expect(copy).toEqual([user(image(new Uint8Array(PNG)))]);
});
