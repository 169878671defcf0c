import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { ROOT } from "../support.js";
import { createApp, HOST, NPM_INSTALL, type Places, SENTENCE } from "./app.js";

const run = (cwd: string, [program, ...args]: string[], env = process.env) =>
  execFileSync(program as string, args, { cwd, env, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26 });

/** Packs the clone as it is, and installs that once for all the tests. */
export default function setup({ provide }: TestProject) {
  if (!existsSync(join(ROOT, "prebuilds", HOST))) throw new Error("Run `npm run prebuild` first.");
  // Outside the clone, whose node_modules would otherwise stand in for a missing dependency.
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "mlx-inference-package-")));
  const remove = () => rmSync(scratch, { recursive: true, force: true });
  try {
    run(__dirname, ["npm", ...NPM_INSTALL]);
    run(ROOT, ["npx", "tsc", "--noCheck"]);
    const name = run(ROOT, ["npm", "pack", "--ignore-scripts", "--pack-destination", scratch]).trim().split("\n").pop();
    const places: Places = {
      scratch,
      tarball: join(scratch, name as string),
      app: join(scratch, "my app"),
      bin: join(scratch, "bin"),
      speech: join(scratch, "speech.mp3"),
    };

    run(scratch, ["espeak-ng", "-v", "en-us", "-s", "140", "-w", "speech.wav", SENTENCE]);
    run(scratch, ["ffmpeg", "-i", "speech.wav", "-af", "adelay=2000,apad=pad_dur=2", places.speech]);

    mkdirSync(places.bin);
    symlinkSync(process.execPath, join(places.bin, "node"));
    symlinkSync(run(ROOT, ["sh", "-c", "command -v npm"]).trim(), join(places.bin, "npm"));
    createApp(places.app, places.speech);
    run(places.app, ["npm", ...NPM_INSTALL, places.tarball], { ...process.env, PATH: places.bin });
    provide("places", places);
  } catch (error) {
    remove();
    throw error;
  }
  return remove;
}
