// The contenders of a row about drafts.
import { executeScript } from "../command.mjs";
import { llamaTool } from "../setup/llama-cpp.mjs";
import { converted, gguf } from "../setup/models.mjs";
import { benchFile } from "../setup/workspace.mjs";

export function ours({ size, prompts, together }, threads) {
  const job = { source: converted(size), small: converted("135M"), prompts, together, threads };
  return { name: "ours", run: () => executeScript(benchFile("measure/ours-drafts.mjs"), job) };
}

export function peers({ size, prompts, together }, threads) {
  const [source, small] = [size, "135M"].map((each) => gguf(each, "Q4_0"));
  const job = { server: llamaTool("llama-server"), source, small, prompts, together, threads };
  return [{ name: "llama.cpp", run: () => executeScript(benchFile("measure/llama-drafts.mjs"), job) }];
}
