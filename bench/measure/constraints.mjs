// The contender of a row about constrained answers, which has no peer.
import { executeScript } from "../command.mjs";
import { snapshot } from "../setup/models.mjs";
import { benchFile } from "../setup/workspace.mjs";

export function ours({ size, quantize }, threads) {
  const job = { source: snapshot(size), quantize, threads };
  return { name: "ours", run: () => executeScript(benchFile("measure/ours-constraints.mjs"), job) };
}

export const peers = () => [];
