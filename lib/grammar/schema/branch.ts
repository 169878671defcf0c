import type { Budget } from "../limits.js";
import { type Bounds, type Language, LOWER, NO_BOUNDS, type Node, TYPES, type Type, UPPER } from "./node.js";
import { fitsOwnKeywords, isValid } from "./validate.js";

const MAX_BRANCHES = 10_000;

/** Schemas that a value must not be valid under: all of `among` but `chosen`. */
export interface Rivals {
  keyword: "oneOf" | "not";
  owner: Node;
  among: readonly Node[];
  chosen?: Node;
}

/** One way through every anyOf and oneOf. A value has to fit the own keywords of all its nodes. */
export interface Branch extends Bounds {
  nodes: readonly Node[];
  rivals: readonly Rivals[];
  where: string;
  /** The types that it allows. */
  types: readonly Type[];
  /** Those that we write. Where no type is stated, they are those that its keywords speak of. */
  written: readonly Type[];
  patterns: Language[];
  formats: Language[];
}

type Way = Pick<Branch, "nodes" | "rivals">;

function merged({ nodes, rivals }: Way, where: string): Branch {
  const bounds = { ...NO_BOUNDS };
  for (const node of nodes) {
    for (const key of LOWER) bounds[key] = Math.max(bounds[key], node[key]);
    for (const key of UPPER) bounds[key] = Math.min(bounds[key], node[key]);
  }
  const types = TYPES.filter((type) => nodes.every((node) => node.types?.includes(type) ?? true));
  const hints = nodes.some((node) => node.types) ? [] : nodes.flatMap((node) => node.hints);
  const written = types.filter((type) =>
    hints.length ? hints.includes(type) : type !== "integer" || !types.includes("number"),
  );
  const patterns = nodes.flatMap((node) => node.pattern ?? []);
  return {
    ...bounds,
    nodes,
    rivals,
    where,
    types,
    written,
    patterns,
    formats: nodes.flatMap((node) => node.format ?? []),
  };
}

export const keyOf = (nodes: readonly Node[]): string => nodes.map(({ id }) => id).join();

/** Takes schemas apart into branches, and remembers them. */
export class Branches {
  readonly budget: Budget;
  readonly #ways = new Map<Node, Way[]>();
  readonly #branches = new Map<string, Branch[]>();

  constructor(budget: Budget) {
    this.budget = budget;
  }

  #product(factors: Way[][]): Way[] {
    return factors.reduce(
      (ways, factor) => {
        if (ways.length * factor.length > MAX_BRANCHES) throw this.budget.exceeded(`${MAX_BRANCHES} alternatives`);
        return ways.flatMap((a) =>
          factor.map((b) => {
            this.budget.step(1 + a.nodes.length + b.nodes.length + a.rivals.length + b.rivals.length);
            return { nodes: [...new Set([...a.nodes, ...b.nodes])], rivals: [...new Set([...a.rivals, ...b.rivals])] };
          }),
        );
      },
      [{ nodes: [], rivals: [] }],
    );
  }

  #waysOf(node: Node): Way[] {
    const known = this.#ways.get(node);
    if (known) return known;
    const { allOf, anyOf, oneOf, not } = node;
    const own: Way = {
      nodes: node.blank ? [] : [node],
      rivals: not ? [{ keyword: "not", owner: node, among: [not] }] : [],
    };
    const factors = [not?.blank ? [] : [own], ...allOf.map((part) => this.#waysOf(part))];
    if (anyOf) factors.push(anyOf.flatMap((part) => this.#product([this.#waysOf(part)])));
    if (oneOf) {
      const alone = (chosen: Node): Way => ({
        nodes: [],
        rivals: [{ keyword: "oneOf", owner: node, among: oneOf, chosen }],
      });
      factors.push(oneOf.flatMap((part) => this.#product([this.#waysOf(part), [alone(part)]])));
    }
    const ways = this.#product(factors);
    this.#ways.set(node, ways);
    return ways;
  }

  /** Of the values that are valid under all of `nodes`. */
  of(nodes: readonly Node[]): Branch[] {
    const key = keyOf(nodes);
    const known = this.#branches.get(key);
    if (known) return known;
    const ways = this.#product(nodes.map((node) => this.#waysOf(node)));
    this.budget.step(10 * ways.length);
    const branches = ways.map((way) => merged(way, way.nodes.at(-1)?.where ?? this.budget.subject));
    this.#branches.set(key, branches);
    return branches;
  }

  /** All that we write for a branch with enum or const, or with only null and booleans. */
  values({ nodes, rivals, types }: Branch): unknown[] | undefined {
    const few = types.every((type) => type === "boolean" || type === "null") ? [true, false, null] : undefined;
    const listed = nodes.find((node) => node.values)?.values?.values() ?? few;
    const fits = (value: unknown) =>
      nodes.every((node) => fitsOwnKeywords(node, value, true, this.budget)) &&
      rivals.every(({ among, chosen }) =>
        among.every((rival) => rival === chosen || !isValid(rival, value, false, this.budget)),
      );
    return listed && [...listed].filter(fits);
  }

  /** The same for whole schemas. */
  allValues(nodes: readonly Node[]): unknown[] | undefined {
    const lists = this.of(nodes).map((branch) => this.values(branch));
    return lists.includes(undefined) ? undefined : lists.flat();
  }
}
