// This takes Linux, and the right to make a memory cgroup.
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";

const forget = (path) => execute("dd", [`if=${path}`, "iflag=nocache", "count=0"]);

/** Runs a program with `path` out of the page cache, in a cgroup where its memory and that cache share `bytes`. */
export function executeCapped(bytes, path, program, args) {
  const groups = readFileSync("/proc/self/cgroup", "utf8");
  const old = groups.match(/^\d+:memory:(.*)/m);
  const parent = old ? join("/sys/fs/cgroup/memory", old[1]) : "/sys/fs/cgroup";
  const group = join(parent, `mlx-inference-bench-${process.pid}`);
  mkdirSync(group);
  try {
    writeFileSync(join(group, old ? "memory.limit_in_bytes" : "memory.max"), `${bytes}`);
    if (existsSync(join(group, "memory.swap.max"))) writeFileSync(join(group, "memory.swap.max"), "0");
    forget(path);
    return execute("sh", ["-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group, program, ...args]);
  } finally {
    rmdirSync(group);
  }
}
