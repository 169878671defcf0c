import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { needs } from "../audio/support.js";
import { newFolder, open } from "../model/support.js";
import { failure } from "../support.js";
import { answer, audio, bytesOf, pathOf, preprocessor, tiny, user, video } from "./support.js";

const [qwen, gemma] = [tiny("qwen3_vl"), tiny("gemma4")];

function ffmpeg(input: string, flags: string, name: string, inputFlags = ""): string {
  const path = join(newFolder(), name);
  const words = (text: string) => text.split(" ").filter(Boolean);
  execFileSync("ffmpeg", ["-v", "error", ...words(inputFlags), "-i", input, ...words(flags), path]);
  return path;
}

/** 41 frames at 10 a second. The red of frame i's corner is 6i. */
const CLIP = pathOf("clip.mov");
const H264 = "-c:v libx264 -pix_fmt yuv420p -crf 5 -bf 2";
const framesIn = ({ pictures }) => pictures.map(({ pixels }) => Math.round(pixels[0] / 6));
const timesIn = ({ text }) => text.match(/[\d.]+(?= seconds)/g).map(Number);

describe("video files", () => {
  needs("ffmpeg");

  test.each([
    ["a.mp4", H264],
    ["a.mkv", H264],
    ["a.ts", H264],
    ["a.avi", "-c:v mpeg4 -q:v 1 -bf 2"],
    ["a.webm", "-c:v libvpx -pix_fmt yuv420p -b:v 1M -live 1"],
    ["ten-bits.mp4", "-c:v libx264 -pix_fmt yuv420p10le -crf 5"],
    ["a.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse"],
  ])("%s gives the frames of the original, from disk and from memory", async (name, flags) => {
    const read = await preprocessor(gemma);
    const path = ffmpeg(CLIP, flags, name);
    const found = await read(video(pathToFileURL(path), { maxFrames: 5 }));
    expect(framesIn(found)).toEqual([0, 8, 16, 24, 32]);
    expect(found.text.match(/\d\d:\d\d/g)).toEqual(["00:00", "00:00", "00:01", "00:02", "00:03"]);
    expect((await read(video(readFileSync(path), { maxFrames: 5 }))).items).toEqual(found.items);
  });

  test("fps chooses how many frames are taken, up to all", async () => {
    const read = await preprocessor(qwen);
    expect(framesIn(await read(video("clip.mov", { fps: 1.5 })))).toEqual([0, 16, 32]);
    expect(framesIn(await read(video("clip.mov", { fps: 99 })))).toEqual(Array.from({ length: 21 }, (_, i) => 2 * i));
  });

  test("a phone's rotation is applied", async () => {
    const turned = ffmpeg(ffmpeg(CLIP, H264, "a.mp4"), "-c copy", "b.mp4");
    const file = readFileSync(turned);
    const matrix = file.indexOf("tkhd") + 44;
    for (const [i, value] of [0, 1, 0, -1, 0].entries()) file.writeInt32BE(value << 16, matrix + 4 * i);
    const [{ height, width }] = (await (await preprocessor(gemma))(video(file, { maxFrames: 1 }))).pictures;
    expect([height, width]).toEqual([66, 36]);
  });

  test("a cut between key frames starts at the cut", async () => {
    const cut = ffmpeg(ffmpeg(CLIP, H264, "a.mp4"), "-c copy", "b.mp4", "-ss 2");
    const found = await (await preprocessor(qwen))(video(pathToFileURL(cut), { fps: 99 }));
    expect(framesIn(found)).toEqual(Array.from({ length: 11 }, (_, i) => 20 + 2 * i));
  });

  test("a recording with a pause keeps its true times", async () => {
    const paused = ffmpeg(CLIP, `-vf setpts=PTS+gte(N\\,20)*60/TB ${H264}`, "a.mkv");
    const found = await (await preprocessor(qwen))(video(pathToFileURL(paused), { maxFrames: 4 }));
    // The frames 0 and 13, and 27 and 40.
    expect(framesIn(found)).toEqual([0, 27]);
    expect(timesIn(found)).toEqual([0.7, 63.4]);
  });

  test("a recording whose size changes is sampled to its end", async () => {
    const first = ffmpeg(CLIP, `-t 2 ${H264} -bf 0`, "a.h264");
    const second = ffmpeg(CLIP, `-ss 2 -s 120x68 ${H264} -bf 0`, "b.h264");
    const joined = ffmpeg(`concat:${first}|${second}`, "-c copy", "c.ts", "-r 10");
    const found = await (await preprocessor(gemma))(video(pathToFileURL(joined), { maxFrames: 5 }));
    expect(framesIn(found)).toEqual([0, 8, 16, 24, 32]);
  });

  test("a file that is written over is decoded again", async () => {
    const read = await preprocessor(gemma);
    const path = ffmpeg(CLIP, "-c copy", "a.mov");
    const part = video(pathToFileURL(path), { maxFrames: 1 });
    expect(framesIn(await read(part))).toEqual([0]);
    copyFileSync(ffmpeg(CLIP, "-ss 1 -c:v png", "b.mov"), path);
    expect(framesIn(await read(part))).toEqual([10]);
  });

  test("what is no whole video says why", async () => {
    const read = await preprocessor(qwen);
    const most = (flags: string, name: string) => {
      const whole = readFileSync(ffmpeg(CLIP, `${H264} ${flags}`, name));
      return whole.subarray(0, 0.8 * whole.length);
    };
    const playlist = Buffer.from(`ffconcat version 1.0\nfile '${CLIP}'\n`);
    for (const [file, message] of [
      [most("", "a.mp4"), "cut off"],
      [most("-movflags faststart", "a.mp4"), "cut off"],
      [most("", "a.mkv"), "cut off"],
      [bytesOf("chirp.wav"), "no picture track"],
      [playlist, "no video at all"],
      [new Uint8Array(), "no video at all"],
    ] as const) {
      await expect(read("See", video(file))).rejects.toMatchObject(
        failure("INVALID_MEDIA", RegExp(`content\\[1\\].*${message}`)),
      );
    }
  });
});

test("without ffmpeg, a video file is unsupported and a list of frames works", async () => {
  vi.stubEnv("PATH", "");
  onTestFinished(() => void vi.unstubAllEnvs());
  const read = await preprocessor(qwen);
  await expect(read(video("clip.mov"))).rejects.toMatchObject(failure("UNSUPPORTED", "Install ffmpeg"));
  expect((await read(video([bytesOf("plain.png")]))).items).toHaveLength(1);
});

test("an abort ends ffmpeg, and the next video is read", async () => {
  const folder = newFolder();
  const pidFile = join(folder, "pid");
  writeFileSync(join(folder, "ffmpeg"), `#!/bin/sh\necho $$ > ${pidFile}\nexec sleep 60\n`, { mode: 0o755 });
  vi.stubEnv("PATH", folder + delimiter + process.env.PATH);
  onTestFinished(() => void vi.unstubAllEnvs());
  const model = await open(qwen);
  const controller = new AbortController();
  const aborted = model.generate([user(video("clip.mov"))], { signal: controller.signal }).catch((error) => error);
  const pid = await vi.waitUntil(() => existsSync(pidFile) && Number(readFileSync(pidFile, "utf8")), 20_000);
  controller.abort("enough");
  expect(await aborted).toBe("enough");
  expect(await answer(model, [user(video([bytesOf("plain.png")]))])).toHaveLength(4);
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
});

test("a sound may be a file or samples at any rate, from a token's worth to 30 seconds", async () => {
  const read = await preprocessor(gemma);
  const silence = (length: number, sampleRate = 16_000) => audio({ samples: new Float32Array(length), sampleRate });
  const samples = new Int16Array(new Uint8Array(bytesOf("chirp.wav").subarray(44)).buffer);
  expect((await read(audio({ samples, sampleRate: 16_000 }))).items).toEqual((await read(audio("chirp.wav"))).items);
  const parts = [silence(161), silence(480_000), silence(48_000, 48_000)];
  expect((await read(...parts)).items.map(({ length }) => length)).toEqual([1, 750, 25]);
  await expect(read(silence(160))).rejects.toMatchObject(failure("INVALID_MEDIA", "too short"));
  await expect(read(silence(480_001))).rejects.toMatchObject(failure("UNSUPPORTED", "30 seconds"));
  await expect(read(audio(bytesOf("chirp.wav").subarray(0, 30)))).rejects.toMatchObject(
    failure("INVALID_MEDIA", "prompt[0].content[0]: The audio is cut off"),
  );
});
