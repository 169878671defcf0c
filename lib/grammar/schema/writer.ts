import { refusal } from "../limits.js";
import type { Item, Rule, Rules } from "../rules.js";
import { automaton } from "../text/automaton.js";
import { emitAutomaton, plainly } from "../text/emit.js";
import { complement, unlike } from "../text/machine.js";
import { type Branch, Branches, keyOf } from "./branch.js";
import { Exclusion } from "./exclusive.js";
import { listRule } from "./lists.js";
import { canonical, itemNodes, type Language, type Node, propertyNodes, type Type } from "./node.js";
import { literalOf, type Notation } from "./notation.js";
import { numberMachine } from "./numbers.js";
import { shapeOf } from "./shape.js";
import type { Text } from "./strings.js";
import { namedNodes } from "./validate.js";

/** A further key differs from the listed ones within this many characters. Each one more takes a mask for each key. */
const KEY_DEPTH = 3;

const textOf = ({ patterns, formats, minLength, maxLength }: Branch): Text => ({
  languages: [...new Set([...formats, ...patterns])],
  minLength,
  maxLength,
});

/** Makes the rules for the values of schemas. */
export class Writer {
  readonly rules: Rules;
  readonly branches: Branches;
  readonly #exclusion: Exclusion;
  readonly #notation: Notation;
  /** For each rule of a schema, where that stands. */
  readonly places = new Map<Rule, string>();

  constructor(rules: Rules, notation: Notation) {
    this.rules = rules;
    this.branches = new Branches(rules.budget);
    this.#exclusion = new Exclusion(this.branches);
    this.#notation = notation;
  }

  /** A value that is valid under all of `nodes`. */
  value(all: readonly Node[]): Rule {
    const nodes = [...new Set(all)].filter((node) => !node.blank).sort((a, b) => a.id - b.id);
    const rule = this.rules.share(`value ${keyOf(nodes)}`, () =>
      this.ways(
        nodes,
        (value) => literalOf(value, this.#notation),
        (branch, type) => this.typed(branch, type),
      ),
    );
    if (nodes[0]) this.places.set(rule, nodes[0].where);
    return rule;
  }

  ways(
    nodes: readonly Node[],
    literal: (value: unknown) => string | undefined,
    typed: (branch: Branch, type: Type) => Item[],
  ): Item[][] {
    const { budget } = this.rules;
    budget.subject = nodes[0]?.where ?? budget.subject;
    const texts: string[] = [];
    const ways = this.branches.of(nodes).flatMap((branch) => {
      budget.subject = branch.where;
      const values = this.branches.values(branch);
      for (const text of values?.map(literal) ?? []) if (text !== undefined) texts.push(text);
      return (values ? [] : branch.written).map((type) => {
        this.#exclusion.check(branch, type);
        return typed(branch, type);
      });
    });
    return [...ways, ...this.rules.texts(texts)];
  }

  typed(branch: Branch, type: Type, notation = this.#notation): Item[] {
    const { rules } = this;
    if (type === "null") return ['"null"'];
    if (type === "boolean") return [rules.share("boolean", () => [['"true"'], ['"false"']])];
    if (type === "string") return notation.string(textOf(branch));
    if (type === "array") return ['"["', this.#array(branch)];
    if (type === "object") return this.object(branch, notation, (nodes) => this.value(nodes));
    const { minimum, maximum, exclusiveMinimum, exclusiveMaximum, nodes } = branch;
    const key = [
      type,
      minimum,
      maximum,
      exclusiveMinimum,
      exclusiveMaximum,
      nodes.flatMap((node) => node.multipleOf ?? []),
    ];
    const states = () => automaton(numberMachine(branch, type === "integer"), rules.budget);
    return [rules.share(key.join(" "), () => [[emitAutomaton(rules, states(), { char: plainly(rules), end: [] })]])];
  }

  #array({ nodes, minItems: min, maxItems }: Branch): Rule {
    const length = nodes.reduce((longest, node) => Math.max(longest, node.prefixItems.length), 0);
    const rest = itemNodes(nodes, length);
    const max = length > 0 && rest.length === 0 ? Math.min(maxItems, Math.max(length, min)) : maxItems;
    const list = { min, max, comma: this.#notation.comma, close: "]" };
    const unique = max > 1 && nodes.find((node) => node.uniqueItems);
    if (!unique) {
      const members = Array.from({ length }, (_, i) => ({
        items: [this.value(itemNodes(nodes, i))],
        required: i < min,
      }));
      return listRule(this.rules, { ...list, members, gapless: true, extra: this.value(rest) });
    }
    const values = length === 0 ? this.branches.allValues(rest) : undefined;
    if (!values) {
      throw refusal(
        `"uniqueItems" in ${unique.where} can be enforced only for items from an enum. Remove it, and drop repeats afterwards.`,
      );
    }
    const texts = [...new Map(values.map((value) => [canonical(value), value])).values()].flatMap(
      (value) => literalOf(value, this.#notation) ?? [],
    );
    return listRule(this.rules, {
      ...list,
      members: texts.map((text) => ({ items: [this.rules.text(text)], required: false })),
    });
  }

  object(branch: Branch, notation: Notation, value: (nodes: Node[]) => Rule): Item[] {
    const { rules } = this;
    const { nodes, minProperties: min, maxProperties: max } = branch;
    const { named, required, open, impossible } = shapeOf(branch, this.branches);
    if (impossible) return [rules.add()];
    if (min > (open ? required.size + 1 : named.length)) {
      const { where } = nodes.find((node) => node.minProperties === min) as Node;
      throw refusal(
        `"minProperties" in ${where} cannot be enforced, since a key that is not listed could be repeated. List the properties.`,
      );
    }
    const members = named.map((name) => ({
      items: [rules.text(notation.key(name)), value(namedNodes(nodes, name))],
      required: required.has(name),
    }));
    const extra = open ? rules.add(this.#unlisted(nodes, named, notation, value)) : undefined;
    const [start, close] = notation.braces;
    return [
      ...(start ? [rules.text(start)] : []),
      listRule(rules, { members, extra, min, max, comma: notation.comma, close }),
    ];
  }

  /** Properties whose names match one of the patternProperties, or none. */
  #unlisted(nodes: readonly Node[], named: string[], notation: Notation, value: (nodes: Node[]) => Rule): Item[][] {
    const patterns = [...new Set(nodes.flatMap((node) => node.patternProperties.map(([pattern]) => pattern)))];
    const fresh = named.length ? [{ key: JSON.stringify(named), machine: unlike(named, KEY_DEPTH) }] : [];
    const stated = patterns.length === 0 || nodes.some((node) => node.additionalProperties);
    const not = ({ key, machine }: Language) => ({ key: `not ${key}`, machine: complement(machine) });
    const names = this.branches.of(nodes.flatMap((node) => node.propertyNames ?? []));
    return [...patterns, ...(stated ? [undefined] : [])].flatMap((matched) => {
      const schemas = nodes.flatMap((node) => propertyNodes(node, undefined, (pattern) => pattern === matched));
      if (schemas.some((node) => node.types?.length === 0)) return [];
      const own = patterns.map((pattern) => (pattern === matched ? pattern : not(pattern)));
      const spelled = names.filter((name) => name.types.includes("string") && !this.branches.values(name));
      return spelled.map((name) => {
        this.#exclusion.check(name, "string");
        const text = textOf(name);
        return [...notation.freeKey({ ...text, languages: [...text.languages, ...own, ...fresh] }), value(schemas)];
      });
    });
  }
}
