/** Some work, which gives how many tokens or texts it did. */
export type Trial = () => Promise<number>;

export interface Plan {
  runs: number;
  /** Called before each round, and with 0 before the warm-up. */
  onRound(round: number): void;
}

export interface Rate {
  median: number;
  runs: number[];
}

export async function timed<T>(work: () => Promise<T>): Promise<{ result: T; seconds: number }> {
  const start = performance.now();
  const result = await work();
  return { result, seconds: (performance.now() - start) / 1000 };
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

/**
 * Each trial's rate, by the second. The warm-up is a whole round, since a GPU compiles kernels for each shape. Trials take
 * turns, so that a slow spell of the machine falls on all alike.
 */
export async function measure<Name extends string>(trials: Record<Name, Trial>, { runs, onRound }: Plan) {
  const series = Object.entries<Trial>(trials).map(([name, trial]) => ({ name, trial, rates: [] as number[] }));
  for (let round = 0; round <= runs; round++) {
    onRound(round);
    for (const { trial, rates } of series) {
      const { result, seconds } = await timed(trial);
      if (round > 0) rates.push(result / seconds);
    }
  }
  const entries = series.map(({ name, rates }) => [name, { median: median(rates), runs: rates }]);
  return Object.fromEntries(entries) as Record<Name, Rate>;
}
