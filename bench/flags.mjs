export function positiveInteger(flag, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${flag} must be a positive integer, not "${text}".`);
  return Number(text);
}

/** The items whose `name` contains `only`, in any case. */
export function select(items, only) {
  const selected = items.filter(({ name }) => name.toLowerCase().includes(only.toLowerCase()));
  if (selected.length === 0) {
    throw new Error(`--only "${only}" matches none of:\n${items.map(({ name }) => `  ${name}`).join("\n")}`);
  }
  return selected;
}
