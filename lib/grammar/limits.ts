import { InferenceError } from "../errors.js";

/** Of a schema as JSON, of a grammar, and of all the choices together. */
export const MAX_SOURCE_CHARACTERS = 1_000_000;
export const MAX_NESTING = 128;
export const MAX_REGEX_CHARACTERS = 20_000;
export const MAX_CHOICES = 10_000;
/** Of the automaton of one regex, string or number. */
export const MAX_STATES = 12_000;
/** Of our own work, which blocks the event loop: about a second. */
const MAX_STEPS = 3_000_000;
/** Of XGrammar's work, in walks over the whole vocabulary. One takes about 10 ms for 50,000 tokens. */
const MAX_WALKS = 1000;

export function refusal(message: string): InferenceError {
  return new InferenceError("INVALID_SCHEMA", message);
}

/** Counts the work of compiling one constraint, and refuses it when there is too much. */
export class Budget {
  /** The part that is being compiled, for messages. */
  subject: string;
  #steps = 0;
  #walks = 0;

  constructor(subject: string) {
    this.subject = subject;
  }

  step(count = 1): void {
    this.#steps += count;
    if (this.#steps > MAX_STEPS) throw this.exceeded(`${MAX_STEPS} steps of compiling`);
  }

  walk(count: number): void {
    this.#walks += count;
    if (this.#walks > MAX_WALKS) throw this.exceeded(`${MAX_WALKS} passes over the vocabulary`);
  }

  nest(depth: number): void {
    if (depth > MAX_NESTING) throw this.exceeded(`${MAX_NESTING} levels of nesting`);
  }

  exceeded(limit: string): InferenceError {
    return refusal(`${this.subject} is too complex: it goes past the limit of ${limit}. Simplify it.`);
  }
}
