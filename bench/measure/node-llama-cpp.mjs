// Seconds from importing node-llama-cpp to its first token, with its default context.
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const { installation, modelPath, threads } = JSON.parse(process.argv[2]);
const entry = createRequire(join(installation, "package.json")).resolve("node-llama-cpp");

const started = performance.now();
const { getLlama } = await import(pathToFileURL(entry));
const llama = await getLlama({ gpu: false, build: "never", maxThreads: threads });
const model = await llama.loadModel({ modelPath });
const context = await model.createContext({ threads });
const tokens = context.getSequence().evaluate(model.tokenize("A"));
await tokens.next();
console.log(JSON.stringify({ value: (performance.now() - started) / 1000 }));
await tokens.return();
await llama.dispose();
