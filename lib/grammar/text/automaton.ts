import { type Budget, MAX_STATES } from "../limits.js";
import { ANY_CHAR, overlaps } from "./chars.js";
import { type Edge, fused, type Machine, type State } from "./machine.js";

/** Every state of a machine that lies on a way to a match, in breadth-first order. Empty if nothing matches. */
export type Automaton = readonly State[];

const MINIMIZING_STEPS = 30_000;
const MINIMIZED_STATES = 1500;
const FEW_STATES = 300;

/** Stops at `maxStates`. `depth` is then the length of text up to which there are fewer states than that. */
export function survey(source: Machine, maxStates: number, budget: Budget): { states?: State[]; depth: number } {
  const order = new Map([[0, { index: 0, depth: 0 }]]);
  const states: State[] = [];
  for (const [id, { depth }] of order) {
    if (order.size > maxStates) return { depth };
    const { accepts, edges } = source(id);
    budget.step(4 + edges.length);
    const renumbered = overlaps(edges, ANY_CHAR).map(([low, high, [, , to]]): Edge => {
      if (!order.has(to)) order.set(to, { index: order.size, depth: depth + 1 });
      return [low, high, order.get(to)?.index as number];
    });
    states.push({ accepts, edges: renumbered });
  }
  return { states, depth: Infinity };
}

/** States that share a number in `groups` become one. Those with -1 are dropped. */
function regrouped(states: Automaton, groups: readonly number[]): State[] {
  const result: State[] = [];
  states.forEach(({ accepts, edges }, id) => {
    if (groups[id] !== result.length) return;
    const moved = edges.map(([low, high, to]): Edge => [low, high, groups[to] as number]);
    result.push({ accepts, edges: fused(moved.filter((edge) => edge[2] >= 0)) });
  });
  return result;
}

function trimmed(states: Automaton): State[] {
  const sources = states.map((): number[] => []);
  states.forEach(({ edges }, id) => {
    for (const [, , to] of edges) sources[to]?.push(id);
  });
  const live = new Set(states.flatMap(({ accepts }, id) => (accepts ? [id] : [])));
  for (const id of live) for (const source of sources[id] ?? []) live.add(source);
  let count = 0;
  const groups = states.map((_, id) => (live.has(id) ? count++ : -1));
  return regrouped(states, groups);
}

/** Numbers the states so that two share a number if no text of up to `depth` characters tells them apart. */
export function likeness(states: Automaton, depth: number, budget: Budget): { groups: number[]; settled: boolean } {
  let groups = states.map(({ accepts }) => Number(accepts));
  let count = new Set(groups).size;
  for (let round = 0; round < depth; round++) {
    const numbers = new Map<string, number>();
    const known = groups;
    groups = states.map(({ edges }, id) => {
      budget.step(1 + edges.length / 4);
      let key = `${known[id]}`;
      let [next, group] = [-1, -1];
      for (const [low, high, to] of edges) {
        if (low !== next || known[to] !== group) key += `,${next} ${low} ${known[to]}`;
        next = high + 1;
        group = known[to] as number;
      }
      key += `,${next}`;
      if (!numbers.has(key)) numbers.set(key, numbers.size);
      return numbers.get(key) as number;
    });
    if (numbers.size === count) return { groups, settled: true };
    count = numbers.size;
  }
  return { groups, settled: false };
}

/** Minimal too, unless it is so large and deep that this would take long. */
export function automaton(source: Machine, budget: Budget): Automaton {
  const { states } = survey(source, MAX_STATES, budget);
  if (!states) throw budget.exceeded(`${MAX_STATES} states`);
  const live = trimmed(states);
  if (live.length === 0 || live.length > MINIMIZED_STATES) return live;
  const { groups, settled } = likeness(live, Math.floor(MINIMIZING_STEPS / live.length), budget);
  return settled ? regrouped(live, groups) : live;
}

/** With as few states as can be, before a product multiplies them. A large one stays lazy, as the product may cut it short. */
export function reduced(source: Machine, budget: Budget): Machine {
  if (!survey(source, FEW_STATES, budget).states) return source;
  const states = automaton(source, budget);
  return (id) => states[id] ?? { accepts: false, edges: [] };
}

/** Tests whether every text that leads on from one state does so from another, and with `ends`, matches there too. */
export function inclusion(states: Automaton, ends: boolean, budget: Budget): (inner: number, outer: number) => boolean {
  const proven = new Set<number>();
  const width = (edges: readonly (readonly [number, number, ...unknown[]])[]) =>
    edges.reduce((sum, [low, high]) => sum + high - low + 1, 0);
  return (inner, outer) => {
    const pairs = new Set([inner * states.length + outer]);
    for (const pair of pairs) {
      const [a, b] = [states[Math.floor(pair / states.length)] as State, states[pair % states.length] as State];
      const shared = overlaps(a.edges, b.edges);
      budget.step(1 + shared.length / 4);
      if (width(shared) < width(a.edges) || (ends && a.accepts && !b.accepts)) return false;
      for (const [, , [, , left], [, , right]] of shared) {
        const next = left * states.length + right;
        if (left !== right && !proven.has(next)) pairs.add(next);
      }
    }
    for (const pair of pairs) proven.add(pair);
    return true;
  };
}
