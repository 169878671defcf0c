import { refusal } from "../limits.js";
import { automaton } from "../text/automaton.js";
import { allOf, lengths } from "../text/machine.js";
import { type Branch, type Branches, keyOf } from "./branch.js";
import { itemNodes, type Node, type Type } from "./node.js";
import { shapeOf } from "./shape.js";
import { fitsOwnKeywords, namedNodes, typeOf } from "./validate.js";

/** How far into properties and items a difference is looked for. */
const DEPTH = 3;

const below = (a: Branch, b: Branch) =>
  a.maximum < b.minimum ||
  a.maximum <= b.exclusiveMinimum ||
  a.exclusiveMaximum <= Math.max(b.minimum, b.exclusiveMinimum);

/** Proves that nothing that we write for one schema is valid under another. */
export class Exclusion {
  readonly #branches: Branches;
  readonly #known = new Map<string, boolean>();

  constructor(branches: Branches) {
    this.#branches = branches;
  }

  /** Refuses the branch unless its values of this type keep its oneOf and not. */
  check(branch: Branch, type: Type): void {
    for (const { keyword, owner, among, chosen } of branch.rivals) {
      const apart = (rival: Node) =>
        this.#branches.of([rival]).every((other) => this.#differs(branch, type, other, DEPTH));
      const rival = among.findIndex((node) => node !== chosen && !apart(node));
      if (rival < 0) continue;
      const problem = chosen
        ? `a value could fit both its schemas ${among.indexOf(chosen)} and ${rival}. Use anyOf, or give each a required property with its own const`
        : `a value of type ${type} could fit it. Say what is allowed instead`;
      throw refusal(`"${keyword}" in ${owner.where} cannot be enforced: ${problem}.`);
    }
  }

  #apart(ours: Node[], theirs: Node[], depth: number): boolean {
    const key = `${keyOf(ours)} ${keyOf(theirs)} ${depth}`;
    const differs = (a: Branch, b: Branch) =>
      this.#branches.values(a)?.every((value) => !this.#mayFit(b, value)) ??
      a.written.every((type) => this.#differs(a, type, b, depth));
    if (!this.#known.has(key)) {
      this.#known.set(
        key,
        this.#branches.of(ours).every((a) => this.#branches.of(theirs).every((b) => differs(a, b))),
      );
    }
    return this.#known.get(key) as boolean;
  }

  #mayFit({ nodes }: Branch, value: unknown): boolean {
    return nodes.every((node) => fitsOwnKeywords(node, value, false, this.#branches.budget));
  }

  #differs(a: Branch, type: Type, b: Branch, depth: number): boolean {
    const { budget } = this.#branches;
    budget.step(5);
    const types = type === "number" ? ["number", "integer"] : [type];
    if (!b.types.some((other) => types.includes(other))) return true;
    const listed = b.nodes.find((node) => node.values)?.values;
    if (listed) return [...listed.values()].every((value) => !types.includes(typeOf(value)) || !this.#mayFit(a, value));
    if (type === "number" || type === "integer") return below(a, b) || below(b, a);
    if (type === "string") {
      const [min, max] = [Math.max(a.minLength, b.minLength), Math.min(a.maxLength, b.maxLength)];
      if (min > max || b.patterns.length === 0) return min > max;
      const machines = [...a.patterns, ...a.formats, ...b.patterns].map(({ machine }) => machine);
      return automaton(allOf([...machines, lengths(min, Infinity)]), budget).length === 0;
    }
    const inner = (ours: Node[], theirs: Node[]) => depth > 0 && this.#apart(ours, theirs, depth - 1);
    if (type === "array") {
      const min = Math.max(a.minItems, b.minItems);
      const places = Array.from({ length: Math.min(min, 16) }, (_, index) => index);
      return (
        min > Math.min(a.maxItems, b.maxItems) ||
        places.some((i) => inner(itemNodes(a.nodes, i), itemNodes(b.nodes, i)))
      );
    }
    if (type !== "object") return false;
    const { named, required, open } = shapeOf(a, this.#branches);
    const needed = b.nodes.flatMap((node) => node.required);
    if (!open && needed.some((name) => !named.includes(name))) return true;
    return [...required, ...needed].some((name) => inner(namedNodes(a.nodes, name), namedNodes(b.nodes, name)));
  }
}
