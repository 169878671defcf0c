import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

export const HOST = `${process.platform}-${process.arch}`;

/** @param {string} message @returns {never} */
export function stop(message) {
  console.error(`mlx-inference: ${message}`);
  process.exit(1);
}

/**
 * Runs a program in the project's folder, and stops if it fails.
 * @param {string[]} command
 * @param {{ advice?: string, env?: NodeJS.ProcessEnv, cwd?: string }} [options]
 */
export function run([program, ...args], { advice = "", env, cwd = root } = {}) {
  const { status, error } = spawnSync(program, args, { cwd, stdio: "inherit", env: { ...process.env, ...env } });
  if (status !== 0) stop(`${[program, ...args].join(" ")} failed. ${error?.message ?? advice}`);
}

/**
 * Runs programs side by side, and once all have ended, stops if any failed.
 * @param {{ command: string[], env?: NodeJS.ProcessEnv }[]} jobs
 */
export async function runTogether(jobs) {
  const ends = await Promise.all(
    jobs.map(({ command: [program, ...args], env }) =>
      once(spawn(program, args, { cwd: root, stdio: "inherit", env: { ...process.env, ...env } }), "close"),
    ),
  );
  const failed = jobs.find((_, i) => ends[i]?.[0] !== 0);
  if (failed) stop(`${failed.command.join(" ")} failed.`);
}

/**
 * The first of the commands that answers to --version. Stops with what to install if none does.
 * @param {string} what
 * @param {string[][]} commands
 * @param {{ linux: string, darwin?: string }} install
 */
export function findTool(what, commands, install) {
  const found = commands.find(([program, ...args]) => spawnSync(program, [...args, "--version"]).status === 0);
  const how = (process.platform === "darwin" && install.darwin) || install.linux;
  return found ?? stop(`this needs ${what}, which was not found. Install it (${how}), and try again.`);
}

export const findCmake = () =>
  findTool("CMake 3.20 or later", [["cmake"]], { linux: "apt install cmake", darwin: "brew install cmake" });

export const findPip = () =>
  findTool("pip", [["python3", "-m", "pip"], ["pip3"], ["pip"]], {
    linux: "apt install python3-pip",
    darwin: "brew install python",
  });

/** @param {string} name */
export const bin = (name) => join(root, "node_modules", ".bin", name);

/** A user's compiler may know warnings that ours does not, so only CI makes them errors. */
export const WERROR = process.env.CI ? "ON" : "OFF";

/** @param {string} folder @param {string[]} targets */
export function buildTargets(folder, targets) {
  // One compiler takes up to a gigabyte.
  const jobs = Math.max(1, Math.min(availableParallelism(), Math.floor(totalmem() / 1.5e9)));
  run([...findCmake(), "--build", folder, "--parallel", String(jobs), "--target", ...targets]);
}
