import { join } from "node:path";
import { llamaSource } from "./llama-cpp.mjs";
import { hubSnapshot } from "./models.mjs";
import { python } from "./python.mjs";
import { artifact, benchFile } from "./workspace.mjs";

export const smolVlm = () => hubSnapshot("HuggingFaceTB/SmolVLM-256M-Instruct");

/** `part` is "text" or "mmproj", which is the image encoder. `type` is "F16" or "Q8_0". */
export function smolVlmGguf(part, type) {
  return artifact(`models/SmolVLM-${part}-${type}.gguf`, (path) => {
    const flags = ["--outtype", type.toLowerCase(), "--outfile", path, ...(part === "mmproj" ? ["--mmproj"] : [])];
    python(join(llamaSource(), "convert_hf_to_gguf.py"), smolVlm(), ...flags);
  });
}

/** One of the tests' drawings, stretched. Both engines cut it into four tiles, and add the whole as a fifth. */
export function panorama() {
  const program = "import sys, PIL.Image as I; I.open(sys.argv[1]).resize((1600, 400)).save(sys.argv[2], 'JPEG')";
  const drawing = benchFile("../test/fixtures/media-prompts/files/house.jpg");
  return artifact("panorama.jpg", (path) => python("-c", program, drawing, path));
}
