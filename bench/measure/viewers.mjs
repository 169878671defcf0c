// The contenders of an image row. A sample's `value` and `followUp` are the seconds to each reply's first token.
import { executeScript } from "../command.mjs";
import { llamaTool } from "../setup/llama-cpp.mjs";
import { panorama, smolVlm, smolVlmGguf } from "../setup/vision.mjs";
import { benchFile } from "../setup/workspace.mjs";

const CONVERSATION = { question: "Describe this picture.", followUp: "What colour is the roof?", maxTokens: 16 };

function contender(name, script, settings) {
  const job = { ...CONVERSATION, image: panorama(), ...settings };
  return { name, run: () => executeScript(benchFile(`measure/${script}.mjs`), job) };
}

export const ours = ({ quantize }, threads) =>
  contender("ours", "ours-image", { source: smolVlm(), quantize, threads });

/** The peer, once for each of its settings that may be the fastest. */
export function peers({ ggufType, flashAttention }, threads) {
  const files = { model: smolVlmGguf("text", ggufType), encoder: smolVlmGguf("mmproj", ggufType) };
  const job = { program: llamaTool("llama-mtmd-cli"), ...files, threads };
  return flashAttention.map((flash) => contender(`flash attention ${flash}`, "llama-image", { ...job, flash }));
}
