import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { hubSnapshot } from "./models.mjs";
import { pythonWithInput } from "./python.mjs";
import { artifact, cachedValue } from "./workspace.mjs";

export const TRANSFORMERS_JS_VERSION = "4.3.2";

/** A folder from which `@huggingface/transformers` resolves. */
export function transformersJs() {
  return artifact(`transformers-js-${TRANSFORMERS_JS_VERSION}`, (folder) => {
    mkdirSync(folder);
    writeFileSync(join(folder, "package.json"), '{ "private": true }\n');
    const name = `@huggingface/transformers@${TRANSFORMERS_JS_VERSION}`;
    execute("npm", ["install", "--ignore-scripts", name], { cwd: folder });
  });
}

export const embedderSnapshot = (name) => hubSnapshot(`sentence-transformers/${name}`, "1_Pooling/config.json");
export const onnxSnapshot = (name) => hubSnapshot(`Xenova/${name}`, "onnx/model_quantized.onnx");

/** The paragraphs of the GPL-3, from where Debian and Ubuntu keep it. */
export function paragraphs() {
  const texts = readFileSync("/usr/share/common-licenses/GPL-3", "utf8").split(/\n\s*\n/);
  return texts.map((text) => text.trim()).filter(Boolean);
}

/** What sentence-transformers makes of them in float32. */
export function exactVectors(name) {
  const program =
    "import json, sys, sentence_transformers as st; " +
    "print(json.dumps(st.SentenceTransformer(sys.argv[1], device='cpu').encode(json.load(sys.stdin)).tolist()))";
  return cachedValue(`models/${name}-vectors`, () =>
    JSON.parse(pythonWithInput(JSON.stringify(paragraphs()), "-c", program, embedderSnapshot(name))),
  );
}
