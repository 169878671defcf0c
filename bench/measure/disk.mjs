// What a run needs to be bound by the disk. It takes Linux, and the right to make a memory cgroup.
import { existsSync, mkdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";

const forget = (path) => execute("dd", [`if=${path}`, "iflag=nocache", "count=0"]);

/** Bytes a second that direct reads of a large file reach, with the best number of them at once. */
export function diskBandwidth(path) {
  const [total, span] = [2048, Math.floor(statSync(path).size / 2 ** 20)];
  const speeds = [1, 4, 16].map((streams) => {
    const read = `dd if="$0" of=/dev/null iflag=direct bs=1M count=${total / streams}`;
    const skip = (i) => Math.floor((i * span) / streams + (Math.random() * (span - total)) / streams);
    const script = `${Array.from({ length: streams }, (_, i) => `${read} skip=${skip(i)} & `).join("")}wait`;
    const started = performance.now();
    execute("sh", ["-c", script, path]);
    return (1000 * total * 2 ** 20) / (performance.now() - started);
  });
  return Math.max(...speeds);
}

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
