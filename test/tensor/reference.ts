// Arrays in plain JavaScript, for working out what a Tensor should hold.

import { expect } from "vitest";
import { Tensor } from "../../lib/index.js";
import { seeded } from "../support.js";

export interface Plain {
  shape: number[];
  at(...index: number[]): number;
}

export const range = (length: number) => Array.from({ length }, (_, i) => i);
export const sum = (length: number, term: (i: number) => number) => range(length).reduce((s, i) => s + term(i), 0);
export const plain = (shape: number[], at: Plain["at"]): Plain => ({ shape, at });

export function valuesOf({ shape, at }: Plain): number[] {
  const extend = (indices: number[][], extent: number) =>
    indices.flatMap((head) => range(extent).map((i) => [...head, i]));
  return shape.reduce(extend, [[]]).map((index) => at(...index));
}

const { below } = seeded(11);

/** Values between -2 and 2. */
export function random(...shape: number[]): Plain & { tensor: Tensor } {
  const values = valuesOf(plain(shape, () => (2 * below(4096) - 4095) / 2048));
  const at = (...index: number[]) => values[index.reduce((flat, i, axis) => flat * (shape[axis] as number) + i, 0)];
  return { shape, at: at as Plain["at"], tensor: Tensor.from(values, shape) };
}

/** Float32 has 24 bits, and sums and exponentials lose a few. */
export async function expectValues(actual: Tensor, expected: Plain): Promise<void> {
  expect(actual.shape).toEqual(expected.shape);
  const [got, wanted] = [await actual.data(), valuesOf(expected)];
  expect(got).toHaveLength(wanted.length);
  const errors = wanted.map((value, i) => Math.abs((got[i] as number) - value) / Math.max(1, Math.abs(value)));
  expect(Math.max(...errors)).toBeLessThan(2 ** -16);
}

export const listOf = async (tensor: Tensor) => [...(await tensor.data())];
