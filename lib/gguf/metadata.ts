import { Cursor, STRING } from "./cursor.js";
import { damaged } from "./errors.js";

/** Where a value lies in the header. Only lists have a `length`. */
export interface Entry {
  type: number;
  at: number;
  length?: number;
}

const MAX_COUNT = 2 ** 24;

/** A header's keys and values. Each is decoded when it is asked for, and without a fallback it must be there. */
export class Metadata {
  constructor(
    readonly path: string,
    private readonly bytes: Buffer,
    private readonly entries: Map<string, Entry>,
    private readonly prefix = "",
  ) {}

  /** The keys that begin with `name` and a dot, without that. */
  under(name: string): Metadata {
    return new Metadata(this.path, this.bytes, this.entries, `${this.prefix}${name}.`);
  }

  has(key: string): boolean {
    return this.entries.has(this.prefix + key);
  }

  isList(key: string): boolean {
    return this.entries.get(this.prefix + key)?.length !== undefined;
  }

  string(key: string, fallback?: string): string {
    if (fallback !== undefined && !this.has(key)) return fallback;
    const { type, length, cursor } = this.#find(key);
    if (type !== STRING || length !== undefined) throw this.wrong(key, "a string");
    return cursor.string();
  }

  number(key: string, fallback?: number): number {
    if (fallback !== undefined && !this.has(key)) return fallback;
    const { type, length, cursor } = this.#find(key);
    const value = type === STRING || length !== undefined ? NaN : cursor.scalar(type);
    if (!Number.isFinite(value)) throw this.wrong(key, "a finite number");
    return value;
  }

  numberIfAny(key: string): number | undefined {
    return this.has(key) ? this.number(key) : undefined;
  }

  count(key: string, fallback?: number, max = MAX_COUNT): number {
    const value = this.number(key, fallback);
    if (!Number.isInteger(value) || value < 0 || value > max) throw this.wrong(key, `an integer from 0 to ${max}`);
    return value;
  }

  flag(key: string, fallback: boolean): boolean {
    return this.count(key, Number(fallback), 1) === 1;
  }

  strings(key: string, maxLength: number): string[] {
    const { type, length = Infinity, cursor } = this.#find(key);
    if (type !== STRING || length > maxLength) throw this.wrong(key, `a list of at most ${maxLength} strings`);
    return Array.from({ length }, () => cursor.string());
  }

  /** One for each of `count` things. A lone number stands for all of them. */
  numbers(key: string, count: number, fallback?: number): number[] {
    if (!this.isList(key)) return new Array(count).fill(this.number(key, fallback));
    const { type, length = 0, cursor } = this.#find(key);
    if (type === STRING || length < count) throw this.wrong(key, `a list of ${count} numbers`);
    return Array.from({ length: count }, () => cursor.scalar(type));
  }

  wrong(key: string, expected: string): Error {
    return damaged(this.path, `${this.prefix}${key} is not ${expected}`);
  }

  #find(key: string) {
    const entry = this.entries.get(this.prefix + key);
    if (!entry) throw damaged(this.path, `it has no ${this.prefix}${key}`);
    return { ...entry, cursor: new Cursor(this.path, this.bytes, entry.at) };
  }
}
