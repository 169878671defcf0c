import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { access, constants, stat, statfs } from "node:fs/promises";
import { cpus, release } from "node:os";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../errors.js";
import { findProgram } from "../../find-program.js";
import { cacheDirOf } from "../../hub/settings.js";
import { type HubOptions, InferenceError, type SystemInfo, systemInfo } from "../../index.js";
import { onDisk, packageRoot } from "../../package-files.js";
import { loadLibrary } from "../../text/encoder.js";
import { formatBytes } from "../terminal.js";
import { FORMATS, selfTest } from "./self-test.js";

interface Finding {
  /** A warning is of something that only some uses need. */
  status: "ok" | "warning" | "failed";
  /** With the remedy, unless all is well. */
  detail: string;
}

export interface Check extends Finding {
  name: string;
  /** That of the InferenceError, if there was one. */
  code?: string;
}

const ok = (detail: string): Finding => ({ status: "ok", detail });
const warning = (detail: string): Finding => ({ status: "warning", detail });

async function attempt(name: string, look: () => Finding | Promise<Finding>): Promise<Check> {
  try {
    return { name, ...(await look()) };
  } catch (error) {
    const code = error instanceof InferenceError && { code: error.code };
    return { name, status: "failed", detail: messageOf(error), ...code };
  }
}

function platform(): Finding {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  const libc = header.glibcVersionRuntime && `glibc ${header.glibcVersionRuntime}`;
  const facts = [`${process.platform}-${process.arch}`, `kernel ${release()}`, libc, cpus()[0]?.model.trim()];
  return ok(facts.filter(Boolean).join(", "));
}

function tokenizer(): Finding {
  loadLibrary();
  return ok(`tokenizers ${require("tokenizers/package.json").version}`);
}

async function cache(options: HubOptions): Promise<Finding> {
  const folder = cacheDirOf(options);
  let present = folder;
  while (!existsSync(present)) present = dirname(present);
  const advice = "To download models, set HF_HUB_CACHE to a folder that can be written.";
  if (!(await stat(present)).isDirectory()) return { status: "failed", detail: `${present} is a file. ${advice}` };
  try {
    await access(present, constants.W_OK);
  } catch {
    return warning(`${folder} is read-only. ${advice}`);
  }
  const { bavail, bsize } = await statfs(present);
  return ok(`${folder}, ${formatBytes(bavail * bsize)} free`);
}

async function ffmpeg(signal: AbortSignal | undefined): Promise<Finding> {
  const advice = "Only some audio formats, such as AAC and video, need it: apt install ffmpeg, or brew install ffmpeg.";
  const path = await findProgram("ffmpeg");
  if (!path) return warning(`Not on PATH. ${advice}`);
  try {
    const { stdout } = await promisify(execFile)(path, ["-version"], { signal, timeout: 10_000 });
    return ok(`${path}, ${/version \S+/.exec(stdout)?.[0] ?? "version unknown"}`);
  } catch {
    return warning(`${path} does not run. ${advice}`);
  }
}

function remedyFor({ kernels }: SystemInfo, device: "cpu" | "gpu"): string {
  const other = kernels === "portable" ? "mlx" : "portable";
  const onGpu = `${kernels === "mlx" ? "" : "try MLX_INFERENCE_KERNELS=mlx, or "}use device: "cpu" (--device cpu)`;
  const way = device === "gpu" ? onGpu : `try MLX_INFERENCE_KERNELS=${other}`;
  return `Please report this output. Meanwhile, ${way}.`;
}

/** A GPU's host is tested too, since it is the way out if the GPU fails. */
async function* selfTests(system: SystemInfo, signal: AbortSignal | undefined): AsyncGenerator<Check> {
  for (const device of system.device === "cpu" ? (["cpu"] as const) : (["gpu", "cpu"] as const)) {
    for (const [name, format] of Object.entries(FORMATS)) {
      yield attempt(`${name} on ${device === "gpu" ? system.device : device}`, async () => {
        const { passed, detail } = await selfTest(format, { device, signal }).catch((error) => {
          if (error instanceof InferenceError && error.code === "IO_FAILED") throw error;
          return { passed: false, detail: messageOf(error) };
        });
        return passed ? ok(detail) : { status: "failed", detail: `${detail}\n${remedyFor(system, device)}` };
      });
    }
  }
}

/** Each as soon as it is known, so that the output shows how far a crash or a hang came. */
export async function* runChecks(options: HubOptions): AsyncGenerator<Check> {
  const versions = `mlx-inference ${require("../../../package.json").version}, Node ${process.versions.node}`;
  yield { name: "Versions", ...ok(versions) };
  yield attempt("Platform", platform);
  yield attempt("Cache", () => cache(options));
  yield attempt("ffmpeg", () => ffmpeg(options.signal));
  const text = await attempt("Tokenizer", tokenizer);
  yield text;
  let system: SystemInfo | undefined;
  yield attempt("Addon", async () => {
    system = await systemInfo();
    return ok(`${onDisk(require("node-gyp-build").path(packageRoot()))}, MLX ${system.mlxVersion}`);
  });
  if (!system) return;
  yield { name: "Device", ...ok(system.device) };
  yield { name: "Kernels", ...ok(system.kernels) };
  yield { name: "Threads", ...ok(`${system.threads}`) };
  yield { name: "Memory", ...ok(formatBytes(system.memoryBytes)) };
  if (text.status === "ok") yield* selfTests(system, options.signal);
}
