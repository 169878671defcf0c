import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** Among the files that this package can make or fetch again. */
export const ownCacheFolder = (name: string) =>
  resolve(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "mlx-inference", name);
