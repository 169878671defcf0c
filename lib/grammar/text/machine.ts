import { type Chars, charsOf, codeOf, inverted, LAST_CHAR, overlaps, rangeWith } from "./chars.js";

export type Edge<To = number> = readonly [low: number, high: number, to: To];

export interface State<To = number> {
  accepts: boolean;
  /** Sorted, and not overlapping. */
  edges: readonly Edge<To>[];
}

/** A deterministic automaton over code points, whose states are made when they are asked for. It starts at 0. */
export type Machine = (id: number) => State;

export function machine<S>(start: S, keyOf: (state: S) => unknown, expand: (state: S) => State<S>): Machine {
  const ids = new Map([[keyOf(start), 0]]);
  const found = [start];
  const states = new Map<number, State>();
  const idOf = (state: S) => {
    const key = keyOf(state);
    if (!ids.has(key)) ids.set(key, found.push(state) - 1);
    return ids.get(key) as number;
  };
  return (id) => {
    let state = states.get(id);
    if (!state) {
      const { accepts, edges } = expand(found[id] as S);
      state = { accepts, edges: fused(edges.map(([low, high, to]) => [low, high, idOf(to)])) };
      states.set(id, state);
    }
    return state;
  };
}

export function fused(edges: readonly Edge[]): Edge[] {
  const result: [number, number, number][] = [];
  for (const [low, high, to] of edges) {
    const last = result.at(-1);
    if (last && last[2] === to && last[1] + 1 === low) last[1] = high;
    else result.push([low, high, to]);
  }
  return result;
}

const edgesOn = <To>(chars: Chars, to: To): Edge<To>[] => chars.map(([low, high]) => [low, high, to]);
export const sorted = <To>(edges: Edge<To>[]): Edge<To>[] => edges.sort((a, b) => a[0] - b[0]);

const anyText: Machine = () => ({ accepts: true, edges: [[0, LAST_CHAR, 0]] });

function both(a: Machine, b: Machine): Machine {
  return machine<[number, number]>(
    [0, 0],
    ([i, j]) => i * 2 ** 26 + j,
    ([i, j]) => ({
      accepts: a(i).accepts && b(j).accepts,
      edges: overlaps(a(i).edges, b(j).edges).map(([low, high, left, right]) => [low, high, [left[2], right[2]]]),
    }),
  );
}

export function allOf(machines: readonly Machine[]): Machine {
  if (machines.length <= 1) return machines[0] ?? anyText;
  const half = machines.length >> 1;
  return both(allOf(machines.slice(0, half)), allOf(machines.slice(half)));
}

export function complement(inner: Machine): Machine {
  return machine<number>(0, Number, (id) => {
    const { accepts, edges } = id < 0 ? { accepts: false, edges: [] } : inner(id);
    const gaps = inverted(edges.map(([low, high]) => [low, high]));
    return { accepts: !accepts, edges: sorted([...edges, ...edgesOn(gaps, -1)]) };
  });
}

export function lengths(min: number, max: number): Machine {
  return (count) => ({
    accepts: count >= min && count <= max,
    edges: count < max ? [[0, LAST_CHAR, max === Infinity ? Math.min(count + 1, min) : count + 1]] : [],
  });
}

/** Text that does not hold `piece`. Its state is how much of `piece` the text ends with. */
export function avoiding(piece: string): Machine {
  const chars = [...new Set(piece)];
  return machine<string>("", String, (seen) => {
    const edges = edgesOn(inverted(charsOf(piece)), "");
    for (const char of chars) {
      let next = seen + char;
      while (!piece.startsWith(next)) next = next.slice(1);
      if (next !== piece) edges.push([codeOf(char), codeOf(char), next]);
    }
    return { accepts: true, edges: sorted(edges) };
  });
}

/** Text whose first `depth` characters are not those of any of the words. */
export function unlike(words: readonly string[], depth: number): Machine {
  const starts = words.map((word) => [...word].slice(0, depth));
  return machine<string[] | undefined>(
    [],
    (seen) => seen?.join(""),
    (seen) => {
      if (!seen) return { accepts: true, edges: [[0, LAST_CHAR, undefined]] };
      const alike = starts.filter((start) => seen.every((char, i) => start[i] === char));
      const next = [...new Set(alike.flatMap((start) => start.slice(seen.length, seen.length + 1)))];
      const edges = edgesOn<string[] | undefined>(inverted(charsOf(next.join(""))), undefined);
      if (seen.length + 1 < depth) for (const char of next) edges.push([codeOf(char), codeOf(char), [...seen, char]]);
      return { accepts: !alike.some((start) => start.length === seen.length), edges: sorted(edges) };
    },
  );
}

export function matches(inner: Machine, text: string): boolean {
  let id = 0;
  for (const char of text) {
    const edge = rangeWith(inner(id).edges, codeOf(char));
    if (!edge) return false;
    id = edge[2];
  }
  return inner(id).accepts;
}
