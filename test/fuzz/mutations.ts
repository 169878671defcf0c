import { isRecord } from "../../lib/checks.js";
import { uint } from "../gguf/support.js";
import { seeded } from "../support.js";

type Json = Record<string, unknown>;
export type Mutant = { bytes: Buffer; changes: string[] };

const SIZES = [0, 1, 2, 3, 7, 31, 33, 64, 255, 4096, 65_536, 1e6, 2 ** 24, 2 ** 30, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
const NUMBERS = [...SIZES, -1, -(2 ** 31), 0.5, 1e-30, 1e30, 2 ** 32, 2 ** 53, 2 ** 64, 1e308];
const OTHERS = [null, true, false, "", "x", "1", [], [[]], [0], {}, { x: 1 }];
const WORDS = [
  "F32",
  "F16",
  "BF16",
  "U8",
  "U32",
  "I64",
  "Q4_K",
  "yarn",
  "mxfp4",
  "sliding_attention",
  "linear_attention",
];

export class Mutator {
  readonly below: (bound: number) => number;

  constructor(seed: number) {
    this.below = seeded(Math.imul(seed, 0x9e3779b1) >>> 0).below;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  config(file: Buffer): Mutant {
    const root = JSON.parse(String(file));
    const changes = this.#repeat(() => this.#changeJson(root));
    return { bytes: Buffer.from(JSON.stringify(root)), changes };
  }

  safetensors(file: Buffer): Mutant {
    const end = 8 + file.readUInt32LE();
    if (this.below(5) === 0) return this.#damage(file, end);
    const { bytes, changes } = this.config(file.subarray(8, end));
    return { bytes: Buffer.concat([uint(8, bytes.length), bytes, file.subarray(end)]), changes };
  }

  /** Mostly changes the fields that follow a key or a tensor's name. */
  gguf(file: Buffer): Mutant {
    const names = [...file.toString("latin1", 0, 20_000).matchAll(/(?<=\0{7})[a-z][\w-]+\.[\w.]+/g)];
    const endOf = ({ index }: RegExpMatchArray) => (index as number) + file.readUInt8((index as number) - 8);
    if (this.below(5) === 0) return this.#damage(file, endOf(names.at(-1) as RegExpMatchArray) + 32);
    const keys = names.filter(([name]) => !/\.(weight|bias)$/.test(name));
    const bytes = Buffer.from(file);
    const changes = this.#repeat(() => {
      const name = this.pick(this.below(3) === 0 ? names : keys);
      const skip = this.pick([-4, 0, 4, 4, 4, 4, 4, 8, 12, 16, 20, 24]);
      const at = endOf(name) + skip;
      const value = this.pick([this.pick(SIZES), bytes.readUInt32LE(at) + this.pick([-1, 1]), this.below(40)]) >>> 0;
      bytes.writeUInt32LE(value, at);
      return `${name[0]} + ${skip} = ${value}`;
    });
    return { bytes, changes };
  }

  #repeat(change: () => string): string[] {
    return Array.from({ length: this.pick([1, 1, 1, 2, 3]) }, change);
  }

  #damage(file: Buffer, headerEnd: number): Mutant {
    const at = this.below(this.pick([24, headerEnd, headerEnd]));
    if (this.below(4) === 0) return { bytes: file.subarray(0, at), changes: [`cut at ${at}`] };
    const bytes = Buffer.from(file);
    bytes[at] = this.below(256);
    return { bytes, changes: [`byte ${at} = ${bytes[at]}`] };
  }

  #changeJson(parent: Json, path = ""): string {
    const key = this.pick(Object.keys(parent));
    const old = parent[key];
    const canDescend = (isRecord(old) || Array.isArray(old)) && Object.keys(old).length > 0;
    if (canDescend && this.below(4) > 0) return this.#changeJson(old as Json, `${path}${key}.`);
    parent[key] = this.#replacement(old);
    return `${path}${key} = ${JSON.stringify(parent[key])?.slice(0, 80)}`;
  }

  #replacement(old: unknown): unknown {
    const way = this.below(8);
    if (way === 0) return undefined;
    if (way === 1) return structuredClone(this.pick(OTHERS));
    if (Array.isArray(old)) return this.pick([old.slice(1), [...old, ...old], old.toReversed(), old.map(() => old[0])]);
    if (typeof old === "boolean") return !old;
    if (typeof old === "string") return this.pick(WORDS);
    return typeof old === "number" && way < 4 ? this.pick([old + 1, old - 1, 2 * old, old / 2]) : this.pick(NUMBERS);
  }
}
