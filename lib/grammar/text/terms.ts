import type { Budget } from "../limits.js";
import { type Chars, rangeWith } from "./chars.js";

/** What assertions need to know of the character before a position. */
export type Before = "start" | "newline" | "word" | "other";

/** A condition on the rest of the text. Equal ones are the same object. */
export type Term = { id: number } & (
  | { kind: "end" }
  | { kind: "char"; chars: Chars; next: Position }
  | { kind: "or" | "and" | "not"; terms: readonly Term[] }
);

/** A place in a regex. Forks are expanded on demand, so that a large count costs only as much as is reached. */
export type Position =
  | Term
  | { kind: "fork"; expand(): Position[]; ways?: Position[] }
  | { kind: "guard"; condition(before: Before): Position; negate: boolean; next: Position };

/** Brzozowski's derivatives. With "and" and "not", they cover lookaheads and anchors. */
export class Terms {
  readonly #budget: Budget;
  readonly #known = new Map<string, Term>();
  readonly #closures = new Map<Position, Partial<Record<Before, Term>>>();
  #count = 0;
  readonly end: Term = { id: this.#count++, kind: "end" };
  readonly never = this.#intern("or", []);
  readonly always = this.#intern("and", []);

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  char(chars: Chars, next: Position): Term {
    return { id: this.#count++, kind: "char", chars, next };
  }

  #intern(kind: "or" | "and" | "not", terms: Term[]): Term {
    const key = kind + terms.map(({ id }) => id).join();
    if (!this.#known.has(key)) this.#known.set(key, { id: this.#count++, kind, terms });
    return this.#known.get(key) as Term;
  }

  join(kind: "or" | "and", parts: Term[]): Term {
    const terms = new Set<Term>();
    for (const part of parts) for (const term of part.kind === kind ? part.terms : [part]) terms.add(term);
    this.#budget.step(terms.size);
    const absorbing = kind === "or" ? this.always : this.never;
    if (terms.has(absorbing)) return absorbing;
    const list = [...terms].sort((a, b) => a.id - b.id);
    return list.length === 1 ? (list[0] as Term) : this.#intern(kind, list);
  }

  #not(term: Term): Term {
    if (term === this.never || term === this.always) return term === this.never ? this.always : this.never;
    return term.kind === "not" ? (term.terms[0] as Term) : this.#intern("not", [term]);
  }

  /** `guards` are those passed at this very place. Coming to one again is an empty loop, which adds nothing. */
  #close(start: Position, before: Before, guards: readonly Position[]): Term {
    this.#budget.nest(guards.length);
    const terms: Term[] = [];
    const reached = new Set([start]);
    for (const position of reached) {
      this.#budget.step();
      if (position.kind === "fork") {
        if (!position.ways) this.#budget.step(8);
        position.ways ??= position.expand();
        for (const way of position.ways) reached.add(way);
      } else if (position.kind !== "guard") terms.push(position);
      else if (!guards.includes(position)) {
        const passed = [...guards, position];
        const found = this.#close(position.condition(before), before, passed);
        const condition = position.negate ? this.#not(found) : found;
        if (condition === this.always) reached.add(position.next);
        else if (condition !== this.never)
          terms.push(this.join("and", [condition, this.#close(position.next, before, passed)]));
      }
    }
    return this.join("or", terms);
  }

  at(position: Position, before: Before): Term {
    const known = this.#closures.get(position) ?? {};
    this.#closures.set(position, known);
    known[before] ??= this.#close(position, before, []);
    return known[before];
  }

  after(term: Term, char: number, before: Before, depth = 0): Term {
    this.#budget.step();
    this.#budget.nest(depth);
    if (term.kind === "end") return this.never;
    if (term.kind === "char") return rangeWith(term.chars, char) ? this.at(term.next, before) : this.never;
    const parts = term.terms.map((part) => this.after(part, char, before, depth + 1));
    return term.kind === "not" ? this.#not(parts[0] as Term) : this.join(term.kind, parts);
  }

  acceptsEmpty(term: Term): boolean {
    if (term.kind === "end" || term.kind === "char") return term.kind === "end";
    if (term.kind === "and") return term.terms.every((part) => this.acceptsEmpty(part));
    return term.terms.some((part) => this.acceptsEmpty(part)) === (term.kind === "or");
  }

  /** The sets of characters that it looks at next. */
  charsIn(term: Term): Set<Chars> {
    const found = new Set<Chars>();
    const reached = new Set([term]);
    for (const part of reached) {
      if (part.kind === "char") found.add(part.chars);
      else if (part.kind !== "end") for (const inner of part.terms) reached.add(inner);
    }
    return found;
  }
}
