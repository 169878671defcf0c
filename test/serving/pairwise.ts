type Settings = Record<string, readonly unknown[]>;
type Case = Record<string, unknown>;

/** Each value of each setting, with each value of each other. */
export const pairsOf = (settings: Settings): Case[] =>
  Object.entries(settings).flatMap(([first, values], i, all) =>
    all
      .slice(i + 1)
      .flatMap(([second, others]) => values.flatMap((a) => others.map((b) => ({ [first]: a, [second]: b })))),
  );

/** Few cases that hold all the pairs between them. `allowed` is also asked about cases that are not yet whole. */
export function pairwise(settings: Settings, allowed: (some: Case) => boolean): Case[] {
  const holds = (some: Case, pair: Case) => Object.entries(pair).every(([name, value]) => some[name] === value);
  const cases: Case[] = [];
  let missing = pairsOf(settings).filter(allowed);
  while (missing.length > 0) {
    const gain = (some: Case) => missing.filter((pair) => holds(some, pair)).length;
    let chosen = missing[0];
    for (const [name, values] of Object.entries(settings)) {
      if (name in chosen) continue;
      const choices = values.map((value) => ({ ...chosen, [name]: value })).filter(allowed);
      chosen = choices.reduce((best, next) => (gain(next) > gain(best) ? next : best));
    }
    cases.push(chosen);
    missing = missing.filter((pair) => !holds(chosen, pair));
  }
  return cases;
}
