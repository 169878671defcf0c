import { equal, type Value } from "./python.js";

/** A filter's argument, by its position or its name. */
export type Argument = (index: number, name: string) => Value;
export type Tests = Map<string, (operand: Value, argument: Value) => boolean>;

export const contains = (list: Value[], item: Value) => list.some((entry) => equal(entry, item));

/** The filters of lists that tool templates use and the library lacks. Undefined for any other. */
export function filterList(
  name: string,
  items: Value[],
  argument: Argument,
  tests: Tests,
): Value | Value[] | undefined {
  const keyOf = ({ value }: Value) =>
    (typeof value === "string" && !argument(0, "case_sensitive").value ? value.toLowerCase() : value) as
      | string
      | number;
  switch (name) {
    case "select":
    case "reject": {
      const [testName, other] = [argument(0, "").value as string | undefined, argument(1, "")];
      const test =
        testName === "in" ? (item: Value) => contains(other.value as Value[], item) : tests.get(testName ?? "");
      return test && items.filter((item) => test(item, other) === (name === "select"));
    }
    case "unique": {
      const seen = new Set<unknown>();
      return items.filter((item) => seen.size < seen.add(keyOf(item)).size);
    }
    case "min":
      return items.reduce((best, item) => (keyOf(item) < keyOf(best) ? item : best));
    case "max":
      return items.reduce((best, item) => (keyOf(item) > keyOf(best) ? item : best));
  }
  return undefined;
}
