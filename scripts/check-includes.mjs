// Checks that includes only point down the layout in docs/architecture.md, and that the core knows nothing of Node.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root, stop } from "./tools.mjs";

const PAGE = "docs/architecture.md";

const layout = readFileSync(join(root, PAGE), "utf8").match(/^cpp\/\n((?: .*\n)+)/m)?.[1] ?? "";
const order = ["binding", ...(layout.match(/(?<=^ {2})\w+(?=\/)/gm) ?? []), "metal"];

/** @param {string} path From the project's folder. @returns {string[]} */
function faultsOf(path) {
  const [top = "", folder = ""] = path.split("/");
  const own = top === "cpp" ? folder : top;
  if (!order.includes(own)) return [`${path} is in a folder that the layout does not have.`];
  const includes = readFileSync(join(root, path), "utf8").matchAll(/^\s*#\s*include\s*[<"](.+)[>"]/gm);
  return [...includes].flatMap(([, name = ""]) => {
    const level = order.indexOf(name.split("/")[0] ?? "");
    if (name.startsWith(".")) return [`${path} includes ${name} by a relative path.`];
    if (top === "cpp" && /^(napi|node|js_native_api|uv|v8)[\w-]*\.h$/.test(name))
      return [`${path} includes Node's ${name}.`];
    return level >= 0 && level < order.indexOf(own) ? [`${path} includes ${name}, which is above it.`] : [];
  });
}

const faults = ["binding", "cpp"]
  .flatMap((top) => readdirSync(join(root, top), { recursive: true }).map((name) => `${top}/${name}`))
  .filter((path) => /\.(cpp|h)$/.test(path))
  .flatMap(faultsOf);
if (faults.length > 0) stop(`includes must point down the layout in ${PAGE}.\n${faults.join("\n")}`);
