import { defineCommand, refuseExtra } from "../command.js";
import { type Check, runChecks } from "../doctor/checks.js";
import { cacheFlags, toggle } from "../flags.js";
import { print } from "../terminal.js";

function describe({ name, status, detail }: Check): string {
  const label = `${status.padEnd(9)}${name.padEnd(19)}`;
  return `${label}${detail.replaceAll("\n", `\n${" ".repeat(label.length)}`)}\n`;
}

export const doctor = defineCommand({
  usage: "",
  summary: "Check the installation",
  details: "A tiny model is run and compared with plain JavaScript. Nothing is downloaded. Exits 1 if a check fails.",
  flags: { json: toggle("Print the checks as JSON"), ...cacheFlags },
  async run(extra, { json, cacheDir }, signal) {
    refuseExtra(extra);
    const checks: Check[] = [];
    for await (const check of runChecks({ cacheDir, signal })) {
      signal.throwIfAborted();
      checks.push(check);
      if (!json) print(process.stdout, describe(check));
    }
    const ok = checks.every(({ status }) => status !== "failed");
    if (json) print(process.stdout, `${JSON.stringify({ ok, checks }, null, 2)}\n`);
    if (!ok) process.exitCode = 1;
  },
});
