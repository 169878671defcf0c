/** `rows` are objects whose keys become the headings. */
export function markdownTable(rows) {
  const headings = [...new Set(rows.flatMap(Object.keys))];
  const line = (cells) => `| ${cells.join(" | ")} |`;
  return [
    line(headings),
    `|${"-|".repeat(headings.length)}`,
    ...rows.map((row) => line(headings.map((heading) => row[heading]))),
  ].join("\n");
}

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

export const verdict = (met) => (met ? "met" : "**missed**");
