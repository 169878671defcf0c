import { allOf, type Edge, type Machine, machine } from "../text/machine.js";
import type { Branch } from "./branch.js";

const DECIMALS = 16;
const [MINUS, POINT, ZERO] = [0x2d, 0x2e, 0x30];
const DIGITS = Array.from({ length: 10 }, (_, digit) => digit);
const on = <To>(char: number, to: To): Edge<To> => [char, char, to];

function nextUp(value: number): number {
  if (value === 0) return Number.MIN_VALUE;
  if (!Number.isFinite(value)) return value;
  const floats = Float64Array.of(value);
  const bits = new BigInt64Array(floats.buffer);
  bits[0] = (bits[0] as bigint) + (value > 0 ? 1n : -1n);
  return floats[0] as number;
}

/** The shortest decimal of `value`, in units of the last of `decimals` places, rounded up. */
function unitsAbove(value: number, decimals: number): bigint {
  const [mantissa = "", exponent] = value.toExponential().split("e");
  const shift = Number(exponent) + decimals - (mantissa.split(".")[1]?.length ?? 0);
  const digits = BigInt(mantissa.replace(".", ""));
  if (shift >= 0) return digits * 10n ** BigInt(shift);
  const unit = 10n ** BigInt(-shift);
  return digits / unit + (digits % unit > 0n ? 1n : 0n);
}

/** How many digits stand before the point and after it, and how they compare with those of each bound so far. */
interface Place {
  whole: number;
  fraction: number | undefined;
  order: number[];
  zero?: boolean;
}

/** Decimals without a sign, from `low` to `high` units. */
function magnitudes(low: bigint, high: bigint, decimals: number): Machine {
  const bounds = [low, high].map((bound) => {
    const digits = bound.toString().padStart(decimals + 1, "0");
    return { digits, whole: digits.length - decimals };
  });
  const [least, most] = bounds as [(typeof bounds)[0], (typeof bounds)[0]];
  return machine<Place>({ whole: 0, fraction: undefined, order: [0, 0] }, JSON.stringify, (place) => {
    const { whole, fraction } = place;
    const order = bounds.map(
      (bound, i) => (fraction === undefined && Math.sign(whole - bound.whole)) || (place.order[i] as number),
    );
    const compared = (digit: number, index: (bound: typeof least) => number) =>
      bounds.map((bound, i) => place.order[i] || Math.sign(digit - Number(bound.digits[index(bound)] ?? 0)));
    const [overLow, overHigh] = order as [number, number];
    const edges: Edge<Place>[] = [];
    if (fraction === undefined) {
      if (whole > 0 && decimals > 0 && overLow >= 0 && overHigh <= 0)
        edges.push(on(POINT, { whole: 1, fraction: 0, order }));
      for (const digit of whole < most.whole && !place.zero ? DIGITS : []) {
        edges.push(
          on(ZERO + digit, {
            whole: whole + 1,
            fraction,
            order: compared(digit, () => whole),
            zero: whole + digit === 0,
          }),
        );
      }
    } else {
      for (const digit of fraction < decimals ? DIGITS : []) {
        edges.push(
          on(ZERO + digit, {
            whole,
            fraction: fraction + 1,
            order: compared(digit, (bound) => bound.whole + fraction),
          }),
        );
      }
    }
    const reachesLow =
      overLow > 0 || (overLow === 0 && !/[1-9]/.test(least.digits.slice(least.whole + (fraction ?? 0))));
    return { accepts: whole > 0 && fraction !== 0 && reachesLow && overHigh <= 0, edges };
  });
}

function signed(positive: Machine | undefined, negative: Machine | undefined, exponents: boolean): Machine {
  // An exponent's states are 0 after the letter, 1 after its sign, and 2 and 3 after its digits.
  type Part = [part: "start" | "positive" | "negative" | "exponent", id: number];
  return machine<Part>(["start", 0], String, ([part, id]) => {
    if (part === "exponent") {
      const signs = id === 0 ? [0x2b, MINUS].map((sign) => on<Part>(sign, [part, 1])) : [];
      return { accepts: id >= 2, edges: id < 3 ? [...signs, [ZERO, ZERO + 9, [part, Math.max(id + 1, 2)]]] : [] };
    }
    const side = part === "negative" ? part : "positive";
    const { accepts = false, edges = [] } = (side === "negative" ? negative : positive)?.(id) ?? {};
    const sign = part === "start" && negative ? [on<Part>(MINUS, ["negative", 0])] : [];
    const letters = accepts && exponents ? [0x45, 0x65].map((letter) => on<Part>(letter, ["exponent", 0])) : [];
    return {
      accepts,
      edges: [...sign, ...edges.map(([low, high, to]): Edge<Part> => [low, high, [side, to]]), ...letters],
    };
  });
}

/** Counts a power of ten as zeros at the end, and not as a remainder, which would take a state for each value. */
function multiples(step: number, decimals: number): Machine {
  const units = Math.round(step * 10 ** decimals);
  const zerosNeeded = decimals ? 0 : (/0*$/.exec(String(units))?.[0].length as number);
  type Progress = [remainder: number, zeros: number, fraction: number];
  const modulus = units / 10 ** zerosNeeded;
  return machine<Progress>([0, zerosNeeded, -1], String, ([remainder, zeros, fraction]) => {
    // Zeros join the remainder only once a later digit shows that they are not among the last.
    const digits = DIGITS.map((digit) => {
      const places = fraction < 0 ? -1 : fraction + 1;
      if (digit === 0 && zeros < zerosNeeded) return on<Progress>(ZERO, [remainder, zeros + 1, places]);
      const shifted = (remainder * 10 ** (digit ? zeros + 1 : 1) + digit) % modulus;
      return on<Progress>(ZERO + digit, [shifted, digit ? 0 : zeros, places]);
    });
    const accepts = zeros === zerosNeeded && (remainder * 10 ** (decimals - Math.max(fraction, 0))) % modulus === 0;
    const marks = [on<Progress>(MINUS, [remainder, zeros, fraction]), on<Progress>(POINT, [remainder, zeros, 0])];
    return { accepts, edges: [...marks, ...digits] };
  });
}

/** Parsing rounds in order, so a decimal between those of the bounds gives a float between the bounds. */
export function numberMachine(branch: Branch, integer: boolean): Machine {
  const steps = [...new Set(branch.nodes.flatMap((node) => node.multipleOf ?? []))];
  const stated = [branch.minimum, branch.maximum, branch.exclusiveMinimum, branch.exclusiveMaximum];
  const sizes = stated.filter((bound) => bound !== 0 && Number.isFinite(bound)).map(Math.abs);
  const placesOf = (step: number) => String(step).split(".")[1]?.length ?? 0;
  const fine = Math.max(DECIMALS, ...sizes.map((size) => 3 - Math.floor(Math.log10(size))));
  const decimals = integer ? 0 : steps.length ? Math.min(...steps.map(placesOf)) : fine;

  const min = Math.max(branch.minimum, nextUp(branch.exclusiveMinimum));
  const max = Math.min(branch.maximum, -nextUp(-branch.exclusiveMaximum));
  // Past these, integers and multiples are no longer exact. A range that lies wholly beyond is still reached.
  const exact = steps.length ? 1e15 / 10 ** Math.max(...steps.map(placesOf)) : integer ? Number.MAX_SAFE_INTEGER : 1e21;
  const reach = steps.length ? exact : Math.min(Math.max(exact, 10 * min, -10 * max), Number.MAX_VALUE);
  if (min > reach || max < -reach) return () => ({ accepts: false, edges: [] });
  const low = unitsAbove(Math.max(min, -reach), decimals);
  const high = -unitsAbove(-Math.min(max, reach), decimals);
  const side = (from: bigint, to: bigint) => (from <= to ? magnitudes(from, to, decimals) : undefined);
  const exponents = !integer && steps.length === 0 && sizes.length === 0;
  const range = signed(side(low > 0n ? low : 0n, high), side(high < 0n ? -high : 1n, -low), exponents);
  return allOf([range, ...steps.map((step) => multiples(step, placesOf(step)))]);
}
