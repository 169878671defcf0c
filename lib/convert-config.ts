// Edits a config as text: parsing and printing it would change Python's Infinity, its 1.0 and its long integers.

const KEYS = ["quantization", "quantization_config"];
const STRING_OR_MARK = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},]/g;

/** The text of each `"key": value` of an object, with the space around it. */
function membersOf(json: string): string[] {
  const members: string[] = [];
  let [depth, start] = [0, json.indexOf("{") + 1];
  for (const { 0: mark, index } of json.matchAll(STRING_OR_MARK)) {
    if (depth === 1 && (mark === "," || mark === "}")) {
      members.push(json.slice(start, index));
      start = index + 1;
    }
    if (mark === "{" || mark === "[") depth++;
    if (mark === "}" || mark === "]") depth--;
  }
  return members;
}

/** Both arguments are JSON objects, and `config` is not empty. */
export function withQuantization(config: string, quantization: string): string {
  const kept = membersOf(config).filter((member) => !KEYS.some((key) => member.trimStart().startsWith(`"${key}"`)));
  const value = JSON.stringify(JSON.parse(quantization), null, 2).replaceAll("\n", "\n  ");
  return `{${kept.join(",").trimEnd()}${KEYS.map((key) => `,\n  "${key}": ${value}`).join("")}\n}\n`;
}
