import { existsSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { bestOf, longestBlock } from "../event-loop.js";
import { cleanExit, startNode } from "../model/child.js";
import { ROOT } from "../support.js";
import { chunk, ffmpeg, formatChunk, open, riff, SPEECH, save } from "./files.js";
import { needs } from "./support.js";

function runScript(body: string, constants: Record<string, unknown>) {
  const script = `
    const audio = require(${JSON.stringify(join(ROOT, "dist/audio"))});
    const open = (input, signal = new AbortController().signal) =>
      audio.openAudio(audio.checkAudio(input, "audio"), signal);
    const { ${Object.keys(constants)} } = ${JSON.stringify(constants)};
    (async () => { ${body} })();`;
  return startNode(["-e", script]).ended;
}

test("three hours of WAV are streamed in flat memory, and start no thread", async () => {
  const path = save("hours.wav", riff(formatChunk(16_000), chunk("data", Buffer.alloc(0), 0xffff_ffff)));
  truncateSync(path, 44 + 3 * 3600 * 32_000);
  const body = `
    process.on("worker", () => console.log("a thread"));
    const before = process.memoryUsage.rss();
    const stream = open(path);
    for await (const _ of stream.chunks);
    console.log(stream.totalSeconds, process.resourceUsage().maxRSS * 1024 - before < 100e6);`;
  expect(await runScript(body, { path })).toEqual(cleanExit("10800 true\n"));
});

describe("with a thread or a child process", () => {
  const present = needs("ffmpeg", "pocketsphinx-testdata");
  let paths: string[] = [];
  beforeAll(() => {
    const inputs = ["-stream_loop", "3", "-i", SPEECH];
    if (present) paths = ["wav", "flac", "aiff"].map((type) => ffmpeg(`long.${type}`, "-ar 44100 -ac 2", inputs));
  });

  test("the event loop is never blocked for 10 ms", async () => {
    for (const path of paths) {
      const read = async () => {
        for await (const _ of open(path).chunks);
      };
      const best = await bestOf(10, () => longestBlock(read), 10);
      expect(best, path).toBeLessThan(10);
    }
  });

  test("a process that stops reading exits, and nothing is printed", async () => {
    const damaged = readFileSync(ffmpeg("a.webm")).fill(0xff, 5000, 9000);
    const body = `
      globalThis.kept = paths.map((path) => open(path).chunks[Symbol.asyncIterator]());
      for (const chunks of kept) await chunks.next();
      try { for await (const _ of open(damaged).chunks); } catch (error) { console.log(error.code); }`;
    const outcome = await runScript(body, { paths, damaged: save("damaged.webm", damaged) });
    expect(outcome).toEqual(cleanExit("INVALID_MEDIA\n"));
  });

  test.runIf(existsSync("/proc/self/task"))("leaving and aborting free the file, thread and child", async () => {
    const body = `
      const { readdirSync } = require("node:fs");
      const { setTimeout } = require("node:timers/promises");
      const held = () => ["fd", "task"].map((name) => readdirSync("/proc/self/" + name).length).join();
      for (const path of paths) for await (const _ of open(path).chunks) break;
      const before = held();
      for (const path of paths) {
        for await (const _ of open(path).chunks) break;
        const [idle, busy] = [new AbortController(), new AbortController()];
        const chunks = open(path, idle.signal).chunks[Symbol.asyncIterator]();
        await chunks.next();
        idle.abort("idle");
        const reading = (async () => { for await (const _ of open(path, busy.signal).chunks); })();
        await setTimeout(2);
        busy.abort("busy");
        console.log(await reading.catch(String), await chunks.next().catch(String));
      }
      for (let tries = 0; tries < 500 && held() !== before; tries++) await setTimeout(10);
      console.log(held() === before);`;
    expect(await runScript(body, { paths })).toEqual(cleanExit(`${"busy idle\n".repeat(3)}true\n`));
  });
});
