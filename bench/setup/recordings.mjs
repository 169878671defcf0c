import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { python } from "./python.mjs";
import { artifact, benchFile } from "./workspace.mjs";

const PACKAGES = ["pocketsphinx-testdata", "asterisk-core-sounds-en", "asterisk-core-sounds-en-g722"];

function unpackedPackages() {
  return artifact("speech/packages", (folder) => {
    mkdirSync(folder);
    execute("apt-get", ["download", ...PACKAGES], { cwd: folder });
    for (const file of readdirSync(folder)) execute("dpkg-deb", ["--extract", file, "."], { cwd: folder });
  });
}

/** `set` is "11 s", "ten minutes" or "clips". Each recording has a `path` and the `truth` of what it says. */
export function recordings(set) {
  const folder = artifact("speech/recordings", (path) => {
    python(benchFile("setup/recordings.py"), unpackedPackages(), path);
  });
  const sets = JSON.parse(readFileSync(join(folder, "sets.json"), "utf8"));
  return sets[set].map(({ file, truth }) => ({ path: join(folder, file), truth }));
}
