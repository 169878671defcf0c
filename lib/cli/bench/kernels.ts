import { type SystemInfo, systemInfo } from "../../index.js";
import { UsageError } from "../command.js";

const VARIABLE = "MLX_INFERENCE_KERNELS";

/** Loads that start in `work` take these kernels. */
export async function withKernels<T>(kernels: string, work: () => Promise<T>): Promise<T> {
  const before = process.env[VARIABLE];
  process.env[VARIABLE] = kernels;
  return work().finally(() => {
    if (before === undefined) delete process.env[VARIABLE];
    else process.env[VARIABLE] = before;
  });
}

/** Only a user's Mac can tell whether our kernels beat Metal's own, so there both are timed unless one was chosen. */
export function usualKernels(system: SystemInfo, onCpu: boolean): string[] {
  const chosen = process.env[VARIABLE] ?? "";
  return system.device === "metal" && !onCpu && !chosen ? ["mlx", "metal"] : [chosen];
}

/** Refuses any that the device cannot run, before the first has been timed. */
export async function checkKernels(names: string[], system: SystemInfo, onCpu: boolean): Promise<string[]> {
  const onGpu = system.device !== "cpu" && !onCpu;
  for (const name of names) {
    if (!name) throw new UsageError("--kernels needs names with commas between them, such as mlx,metal.");
    await withKernels(name, systemInfo);
    if (name !== "mlx" && (name === system.device) !== onGpu) {
      throw new UsageError(`The kernels ${name} do not run on the ${onGpu ? "GPU" : "CPU"}. Choose another --device.`);
    }
  }
  return names;
}
