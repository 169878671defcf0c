import type { GenerationSpec } from "../addon/generation.js";
import { type Check, invalid, listOf, number } from "../checks.js";

type Point = readonly [logprobIn: number, logprobOut: number];
export type Curve = "hlg" | readonly Point[];

const MAX_POINTS = 64;
const STEPS = 1024;

const point: Check<Point> = (value, name) => {
  if (!Array.isArray(value) || value.length !== 2) throw invalid(name, "a pair of log-probabilities", value);
  return [number(-50, 0)(value[0], `${name}[0]`), number(-100, 100)(value[1], `${name}[1]`)];
};

export const curve: Check<Curve> = (value, name) => {
  if (value === "hlg") return value;
  if (!Array.isArray(value) || value.length < 2) throw invalid(name, '"hlg", or at least two points', value);
  const points = listOf(point, MAX_POINTS)(value, name);
  for (const [i, [x, y]] of points.entries()) {
    const before = points[i - 1];
    if (before && (x <= before[0] || y < before[1])) {
      throw invalid(`${name}[${i}]`, "to the right of the point before it, and no lower", [x, y]);
    }
  }
  return points;
};

/** Below this, the square of the OETF is 3p: a slope of 1. */
const HLG_KNEE = Math.log(1 / 12);

/** The square of BT.2100's HLG OETF, above its knee and in logarithms. */
function hlg(logprob: number): number {
  const a = 0.17883277;
  return 2 * Math.log(a * Math.log(12 * Math.exp(logprob) - (1 - 4 * a)) + 0.5 - a * Math.log(4 * a));
}

/** Fritsch and Carlson's monotone cubic, with a slope of 1 after the last point. */
function cubicThrough(points: readonly Point[]): (x: number) => number {
  const spans = points.slice(1).map(([x1, y1], i) => {
    const [x0, y0] = points[i] as Point;
    return { x0, y0, x1, y1, secant: (y1 - y0) / (x1 - x0) };
  });
  const slopes = points.map((_, i) => {
    const [left, right] = [spans[i - 1] ?? spans[i], spans[i] ?? spans[i - 1]];
    return left?.secant && right?.secant ? (left.secant + right.secant) / 2 : 0;
  });
  for (const [i, { secant }] of spans.entries()) {
    const ends = slopes.slice(i, i + 2);
    const excess = Math.hypot(...ends) / (3 * secant);
    if (excess > 1) slopes.splice(i, 2, ...ends.map((slope) => slope / excess));
  }
  const [lastX, lastY] = points.at(-1) as Point;
  return (x) => {
    const i = spans.findIndex(({ x1 }) => x <= x1);
    const span = spans[i];
    if (!span) return lastY + x - lastX;
    const [m0, m1] = slopes.slice(i, i + 2) as [number, number];
    const { x0, y0, x1, secant } = span;
    const t = (x - x0) / (x1 - x0);
    return y0 + (x - x0) * (m0 + t * (3 * secant - 2 * m0 - m1 + t * (m0 + m1 - 2 * secant)));
  };
}

export function tableOf(curve: Curve): NonNullable<GenerationSpec["curve"]> {
  const [from, at] = curve === "hlg" ? [HLG_KNEE, hlg] : [(curve[0] as Point)[0], cubicThrough(curve)];
  return { from, values: Float32Array.from({ length: STEPS + 1 }, (_, i) => at(from * (1 - i / STEPS))) };
}
