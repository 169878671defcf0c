import { join } from "node:path";
import { fetchWheel } from "./fetch-wheel.mjs";
import { root } from "./tools.mjs";

const SDIST = {
  name: "xgrammar",
  version: "0.2.9",
  sha256: "87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90",
};

/** Returns the folder of XGrammar's source. */
export function fetchXGrammar() {
  const folder = join(root, ".cache", "xgrammar", SDIST.version);
  fetchWheel(SDIST, folder);
  return join(folder, `xgrammar-${SDIST.version}`);
}
