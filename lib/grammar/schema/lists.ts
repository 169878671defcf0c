import type { Item, Rule, Rules } from "../rules.js";

export interface List {
  /** They keep their order. */
  members: { items: Item[]; required: boolean }[];
  /** Whether leaving out a member ends the list, as in a tuple. */
  gapless?: boolean;
  /** May follow the members any number of times. */
  extra?: Rule | undefined;
  min: number;
  max: number;
  comma: string;
  close: string;
}

const RIVALS_FOR_WALK = 1000;

/** What follows the opening bracket. */
export function listRule(rules: Rules, { members, gapless, extra, min, max, comma, close }: List): Rule {
  const end = close ? [rules.text(close)] : [];
  const separator = comma ? [rules.text(comma)] : [];
  const another = extra && rules.add([[...separator, extra]]);
  const bounded = max < members.length || (extra !== undefined && max < Infinity);
  const lastRequired = members.findLastIndex(({ required }) => required);
  // Counts that make no difference share a rule.
  const told = min > members.filter(({ required }) => required).length ? min : 0;
  const name = rules.add().name;

  const from = (index: number, count: number): Rule =>
    rules.share(`${name} ${index} ${count}`, () => {
      const member = members[index];
      const done = count >= told && index > lastRequired ? [end] : [];
      if (count >= max) return done;
      if (!member) {
        if (!extra || !another) return done;
        const [least, most] = [Math.max(told - count, 0), max - count];
        if (count > 0) return [rules.repeat(another, least, most, end)];
        return [...done, [extra, ...rules.repeat(another, Math.max(least - 1, 0), most - 1, end)]];
      }
      const next = bounded ? count + 1 : Math.min(count + 1, Math.max(told, 1));
      const written = [...(count > 0 ? separator : []), ...member.items, from(index + 1, next)];
      if (member.required) return [written];
      if (gapless) return [written, ...done];
      // XGrammar follows all the members that could come next, and compares each with the others.
      const skippable = members.slice(index).findIndex(({ required }) => required);
      const rivals = (skippable < 0 ? members.length - index : skippable) / RIVALS_FOR_WALK;
      rules.budget.walk(rivals + rivals ** 2);
      return [written, [from(index + 1, count)]];
    });
  return min > max ? rules.add() : from(0, 0);
}
