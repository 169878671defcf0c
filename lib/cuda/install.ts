import { spawn } from "node:child_process";
import { once } from "node:events";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buildFolder } from "../build-folder.js";
import { InferenceError } from "../errors.js";
import { findProgram } from "../find-program.js";
import { statIfAny } from "../hub/disk.js";
import { runtimeFolder } from "./runtime.js";

/** MLX and the NVIDIA libraries that it links, from their makers' wheels. */
const REQUIREMENTS = `
mlx-cuda-13==0.32.5 --hash=sha256:bee138baea9d55c2afe262b628f474240bd21e4fd579dd0557b9d18fb5ce13d4
nvidia-cublas==13.1.0.3 --hash=sha256:ee8722c1f0145ab246bccb9e452153b5e0515fd094c3678df50b2a0888b8b171
nvidia-cuda-nvrtc==13.0.88 --hash=sha256:ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575
nvidia-cuda-runtime==13.0.96 --hash=sha256:7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548
nvidia-cudnn-cu13==9.19.0.56 --hash=sha256:d20e1734305e9d68889a96e3f35094d733ff1f83932ebe462753973e53a572bf
nvidia-cufft==12.0.0.61 --hash=sha256:6c44f692dce8fd5ffd3e3df134b6cdb9c2f72d99cf40b62c32dde45eea9ddad3
nvidia-cusolver==12.0.4.66 --hash=sha256:0a759da5dea5c0ea10fd307de75cdeb59e7ea4fcb8add0924859b944babf1112
nvidia-cusparse==12.6.3.3 --hash=sha256:2b3c89c88d01ee0e477cb7f82ef60a11a4bcd57b6b87c33f789350b59759360b
nvidia-nccl-cu13==2.28.9 --hash=sha256:e4553a30f34195f3fa1da02a6da3d6337d28f2003943aa0a3d247bbc25fefc42
nvidia-nvjitlink==13.0.88 --hash=sha256:13a74f429e23b921c1109976abefacc69835f2f433ebd323d3946e11d804e47b
`;

/** pip knows the user's index and proxy, and checks the hashes. It reports on stderr. */
async function fetchInto(folder: string, python: string, signal: AbortSignal): Promise<void> {
  const list = join(folder, "requirements.txt");
  await writeFile(list, REQUIREMENTS);
  const pinned = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"];
  const pip = spawn(python, ["-m", "pip", "install", ...pinned, "--target", folder, "--requirement", list], {
    // So that no module in the working folder stands in for pip.
    cwd: folder,
    stdio: ["ignore", 2, 2],
    signal,
  });
  const [status] = await once(pip, "close");
  if (status === 0) return;
  throw new InferenceError(
    "DOWNLOAD_FAILED",
    "pip did not install the CUDA runtime. Mend what it reports, and try again.",
  );
}

/** Returns its folder, which appears whole or not at all. */
export async function installCuda(signal: AbortSignal): Promise<string> {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw new InferenceError("UNSUPPORTED", "CUDA needs Linux on x64. A Mac uses its GPU with no setup.");
  }
  const folder = runtimeFolder();
  if (await statIfAny(folder)) return folder;
  const python = await findProgram("python3");
  if (!python) {
    throw new InferenceError(
      "UNSUPPORTED",
      "Fetching the CUDA runtime needs python3 with pip. Install them, and try again.",
    );
  }
  await buildFolder(folder, signal, (draft) => fetchInto(draft, python, signal));
  return folder;
}

export const removeCuda = () => rm(runtimeFolder(), { recursive: true, force: true });
