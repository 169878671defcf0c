/** `rows` are objects with the same keys, which become the headings. */
export function markdownTable(rows) {
  const headings = Object.keys(rows[0]);
  const line = (cells) => `| ${cells.join(" | ")} |`;
  return [line(headings), `|${"-|".repeat(headings.length)}`, ...rows.map((row) => line(Object.values(row)))].join(
    "\n",
  );
}

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

export const verdict = (met) => (met ? "met" : "**missed**");
