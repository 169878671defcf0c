import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { fetchWheel } from "./fetch-wheel.mjs";
import { root } from "./tools.mjs";

const WHEEL = {
  name: "silero-vad",
  version: "6.3",
  tag: "any",
  sha256: "4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90",
};

/** Puts Silero VAD's weights and licence in assets/, which the package ships. */
export function fetchSilero() {
  const folder = join(root, ".cache", "silero-vad", WHEEL.version);
  fetchWheel(WHEEL, folder);
  const assets = join(root, "assets");
  mkdirSync(assets, { recursive: true });
  copyFileSync(join(folder, "silero_vad/data/silero_vad_16k.safetensors"), join(assets, "silero_vad_16k.safetensors"));
  copyFileSync(
    join(folder, `silero_vad-${WHEEL.version}.dist-info/licenses/LICENSE`),
    join(assets, "silero_vad.LICENSE"),
  );
}
