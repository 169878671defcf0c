// For each entry point, the exports that `require` has and `import` lacks or has another copy of.

import { createRequire } from "node:module";
import { InferenceError } from "mlx-inference";

const require = createRequire(import.meta.url);
const different = {};
for (const entry of Object.keys(require("mlx-inference/package.json").exports)) {
  if (entry.endsWith(".json")) continue;
  const name = `mlx-inference${entry.slice(1)}`;
  const [imported, required] = [await import(name), require(name)];
  different[entry] = Object.keys(required).filter((key) => imported[key] !== required[key]);
}
const error = await require("mlx-inference")
  .loadModel(1)
  .catch((error) => error);
console.log(JSON.stringify({ different, oneClass: error instanceof InferenceError }));
