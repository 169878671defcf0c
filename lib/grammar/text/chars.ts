/** Sorted ranges of code points that do not overlap, with both ends included. */
export type Chars = readonly (readonly [low: number, high: number])[];

export const LAST_CHAR = 0x10ffff;
/** All that UTF-8 can hold. */
export const ANY_CHAR: Chars = [
  [0, 0xd7ff],
  [0xe000, LAST_CHAR],
];

export const codeOf = (char: string): number => char.codePointAt(0) as number;

export function joined(ranges: Chars): Chars {
  const result: [number, number][] = [];
  for (const [low, high] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && low <= last[1] + 1) last[1] = Math.max(last[1], high);
    else result.push([low, high]);
  }
  return result;
}

export function charsOf(text: string): Chars {
  return joined(Array.from(text, (char) => [codeOf(char), codeOf(char)]));
}

export function inverted(chars: Chars): Chars {
  const lows = [0, ...chars.map(([, high]) => high + 1)];
  return lows
    .map((low, i) => [low, (chars[i]?.[0] ?? LAST_CHAR + 1) - 1] as const)
    .filter(([low, high]) => low <= high);
}

type Range = readonly [low: number, high: number, ...rest: unknown[]];

/** Where two sorted lists of ranges overlap, with the range of each. */
export function overlaps<A extends Range, B extends Range>(a: readonly A[], b: readonly B[]): [number, number, A, B][] {
  const result: [number, number, A, B][] = [];
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    const [left, right] = [a[i] as A, b[j] as B];
    const [low, high] = [Math.max(left[0], right[0]), Math.min(left[1], right[1])];
    if (low <= high) result.push([low, high, left, right]);
    if (left[1] < right[1]) i++;
    else j++;
  }
  return result;
}

export const common = (a: Chars, b: Chars): Chars => overlaps(a, b).map(([low, high]) => [low, high]);
export const sizeOf = (chars: Chars): number => chars.reduce((sum, [low, high]) => sum + high - low + 1, 0);

export function rangeWith<R extends Range>(ranges: readonly R[], char: number): R | undefined {
  for (let from = 0, to = ranges.length; from < to; ) {
    const middle = (from + to) >> 1;
    const range = ranges[middle] as R;
    if (char < range[0]) to = middle;
    else if (char > range[1]) from = middle + 1;
    else return range;
  }
  return undefined;
}
