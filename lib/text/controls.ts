import type { AddedToken } from "./tokenizer-files.js";

const FIRST_STAND_IN = 0xdc00;

export function anyOf(spellings: Iterable<string>, flags = "gu"): RegExp {
  const longestFirst = [...spellings].sort((a, b) => b.length - a.length);
  const escaped = longestFirst.map((spelling) => spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return new RegExp(escaped.join("|") || "(?!)", flags);
}

export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

/**
 * The spellings of the control tokens, and a way to hide them in a user's text while a template handles it. Hiding
 * swaps the first and last characters of a spelling for lone surrogates, which well-formed text never holds.
 */
export class Controls {
  readonly #ids = new Map<string, number>();
  readonly #standIns = new Map<string, string>();
  readonly #originals = new Map<string, string>();
  readonly #addedTokens: RegExp;
  readonly #edges: RegExp;
  readonly #hidden: RegExp;

  constructor(addedTokens: (AddedToken & { id: number })[]) {
    for (const { content, id } of addedTokens.filter((token) => token.special)) {
      this.#ids.set(content, id);
      const characters = [...content];
      for (const edge of [characters[0], characters.at(-1)] as string[]) {
        if (this.#standIns.has(edge)) continue;
        const standIn = String.fromCharCode(FIRST_STAND_IN + this.#standIns.size);
        this.#standIns.set(edge, standIn);
        this.#originals.set(standIn, edge);
      }
    }
    // An ordinary added token that overlaps a control token wins or loses just as it does in the library.
    this.#addedTokens = anyOf(addedTokens.map((token) => token.content));
    this.#edges = anyOf(this.#standIns.keys());
    this.#hidden = anyOf(this.#originals.keys());
  }

  idOf(spelling: string | undefined): number | undefined {
    return this.#ids.get(spelling ?? "");
  }

  replace(text: string, replacement: (spelling: string, id: number) => string): string {
    return text.replace(this.#addedTokens, (spelling) => {
      const id = this.#ids.get(spelling);
      return id === undefined ? spelling : replacement(spelling, id);
    });
  }

  idsIn(text: string): number[] {
    return (text.match(this.#addedTokens) ?? []).flatMap((spelling) => this.#ids.get(spelling) ?? []);
  }

  /** Hides whole spellings only, so a template still recognises other markup, such as `</think>`. */
  hideSpellings(text: string): string {
    return this.replace(text, (spelling) => this.hideEdges(spelling));
  }

  /** Hides every character that could begin or end a spelling, so that no cutting and joining can make one. */
  hideEdges(text: string): string {
    return text.replace(this.#edges, (edge) => this.#standIns.get(edge) as string);
  }

  reveal(text: string): string {
    return text.replace(this.#hidden, (standIn) => this.#originals.get(standIn) as string);
  }
}
