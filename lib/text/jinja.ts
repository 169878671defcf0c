import { contains, filterList, type Tests } from "./list-filters.js";
import { dumps, equal, str, strftime, strip, type Value } from "./python.js";

/** The fields of the library's syntax nodes that are read here. */
interface Node {
  type: string;
  value: unknown;
  body: Node[];
  operator: { value: string };
  left: Node;
  right: Node;
  operand: Node;
  filter: Node;
  test: Node;
  negate: boolean;
  callee: Node;
  args: Node[];
  key: Node;
  object: Node;
  property: Node;
  computed: boolean;
  iterable: Node;
  /** Ours: this block is the body of a loop. */
  iteration?: boolean;
}

interface Scope {
  tests: Tests;
  set(name: string, value: unknown): Value;
  setVariable(name: string, value: Value): Value;
}

// Its own declarations describe an ES module, which a CommonJS file cannot import, and leave out the syntax tree.
const { Environment, Interpreter, Template } = require("@huggingface/jinja") as {
  Environment: new () => Scope;
  Interpreter: new () => { evaluate(node: Node | undefined, scope: Scope): Value };
  Template: new (source: string) => { parsed: Node };
};

export type Render = (variables: Record<string, unknown>) => string;

/** The template called `raise_exception`. */
export class TemplateRefusal extends Error {}

const MAX_RANGE = 100_000;
const SILENT = new Set(["Set", "Macro", "Comment"]);
const STRIPS = new Set(["strip", "lstrip", "rstrip"]);
const DICT_METHODS = new Set(["items", "keys", "values", "get"]);

const wrap = (value: unknown) => new Environment().set("value", value);
const evaluated = (value: Value) => ({ type: "Evaluated", value }) as Node;

const GLOBALS = {
  true: true,
  false: false,
  none: null,
  True: true,
  False: false,
  None: null,
  raise_exception(message: string) {
    throw new TemplateRefusal(message);
  },
  strftime_now: (format: string) => strftime(format, new Date()),
  dict: (...maps: Map<string, Value>[]) =>
    Object.fromEntries(maps.flatMap((map) => [...map].map(([k, v]) => [k, unwrap(v)]))),
  range(first: number, second?: number, step = 1) {
    const [start, stop] = second === undefined ? [0, first] : [first, second];
    const length = Math.ceil((stop - start) / step);
    if (!(length <= MAX_RANGE)) throw new Error(`a range may hold at most ${MAX_RANGE} numbers`);
    return Array.from({ length }, (_, i) => start + i * step);
  },
};

function unwrap({ type, value }: Value): unknown {
  if (type === "NullValue") return null;
  if (value instanceof Map) return GLOBALS.dict(value);
  return Array.isArray(value) ? value.map(unwrap) : value;
}

/** Answers as Python's Jinja does where the library follows JavaScript, and leaves everything else to the library. */
class PythonInterpreter extends Interpreter {
  /** What the blocks that a `break` or `continue` is leaving had written. The library would lose it. */
  #interrupted = "";

  override evaluate(node: Node | undefined, scope: Scope): Value {
    switch (node?.type) {
      case "Evaluated":
        return node.value as Value;
      case "Program":
        return wrap(this.#block(node, scope));
      case "For":
        return this.#loop(node, scope);
      case "MemberExpression":
        return this.#member(node, scope);
      case "BinaryExpression":
        return this.#binary(node, scope);
      case "FilterExpression":
        return this.#filter(node, scope);
      case "CallExpression":
        return this.#call(node, scope);
      case "TestExpression": {
        if (node.test.value !== "iterable") break;
        const { type, value } = this.evaluate(node.operand, scope);
        return wrap((type === "UndefinedValue" || Symbol.iterator in Object(value)) !== node.negate);
      }
    }
    return super.evaluate(node, scope);
  }

  #takeInterrupted(): string {
    const text = this.#interrupted;
    this.#interrupted = "";
    return text;
  }

  #loop(node: Node, scope: Scope): Value {
    let { iterable } = node;
    if (iterable.type !== "SelectExpression") {
      const items = this.evaluate(iterable, scope);
      iterable = evaluated(items.type === "UndefinedValue" ? wrap([]) : items);
    }
    return wrap(str(super.evaluate({ ...node, iterable }, scope)) + this.#takeInterrupted());
  }

  #member(node: Node, scope: Scope): Value {
    if (!node.computed || node.property.type === "SliceExpression") return super.evaluate(node, scope);
    const [object, key] = [this.evaluate(node.object, scope), this.evaluate(node.property, scope)];
    if (object.value instanceof Map && typeof key.value !== "string") return wrap(undefined);
    return super.evaluate({ ...node, object: evaluated(object), property: evaluated(key) }, scope);
  }

  #block(block: Node, scope: Scope): string {
    let text = block.iteration ? this.#takeInterrupted() : "";
    try {
      for (const statement of block.body) {
        const result = this.evaluate(statement, scope);
        if (!SILENT.has(statement.type)) text += str(result);
      }
      return text;
    } catch (interruption) {
      this.#interrupted = text + this.#interrupted;
      throw interruption;
    }
  }

  #binary(node: Node, scope: Scope): Value {
    const operator = node.operator.value;
    if (operator === "and" || operator === "or") return super.evaluate(node, scope);
    const left = this.evaluate(node.left, scope);
    const right = this.evaluate(node.right, scope);
    if (operator === "==" || operator === "!=") return wrap(equal(left, right) === (operator === "=="));
    if (operator === "~") return wrap(str(left) + str(right));
    if ((operator === "in" || operator === "not in") && Array.isArray(right.value)) {
      return wrap(contains(right.value, left) === (operator === "in"));
    }
    if (operator === "*" && typeof left.value === "string" && typeof right.value === "number") {
      return wrap(left.value.repeat(Math.max(0, right.value)));
    }
    return super.evaluate({ ...node, left: evaluated(left), right: evaluated(right) }, scope);
  }

  #filter(node: Node, scope: Scope): Value {
    const operand = this.evaluate(node.operand, scope);
    const { callee = node.filter, args = [] } = node.filter;
    const argumentAt = (index: number, name: string) => {
      const named = args.find((arg) => arg.key?.value === name)?.value as Node | undefined;
      return this.evaluate(named ?? (args[index]?.key ? undefined : args[index]), scope);
    };
    const argument = (index: number, name: string) => unwrap(argumentAt(index, name)) ?? undefined;
    const { value } = operand;
    const filtered = Array.isArray(value) && filterList(callee.value as string, value, argumentAt, scope.tests);
    if (filtered) return Array.isArray(filtered) ? Object.assign(wrap([]), { value: filtered }) : filtered;
    switch (callee.value) {
      case "string":
        return wrap(str(operand));
      case "upper":
        return wrap(str(operand).toUpperCase());
      case "lower":
        return wrap(str(operand).toLowerCase());
      case "items":
        if (operand.type === "UndefinedValue") return wrap([]);
        break;
      case "trim":
        return wrap(strip(str(operand), "strip", argument(0, "chars") as string | undefined));
      case "length":
      case "count":
        return wrap([...(operand.value === undefined ? [] : (operand.value as Iterable<unknown>))].length);
      case "tojson": {
        const indent = argument(1, "indent") as number | string | undefined;
        return wrap(
          dumps(operand, {
            ensureAscii: !!argument(0, "ensure_ascii"),
            indent: typeof indent === "number" ? " ".repeat(indent) : indent,
            separators: argument(2, "separators") as string[] | undefined,
            sortKeys: !!argument(3, "sort_keys"),
          }),
        );
      }
    }
    return super.evaluate({ ...node, operand: evaluated(operand) }, scope);
  }

  #call(node: Node, scope: Scope): Value {
    const { callee, args } = node;
    const method = callee.type === "MemberExpression" && !callee.computed ? (callee.property.value as string) : "";
    if (DICT_METHODS.has(method)) {
      // The library would find a key of that name first, such as a tool's parameter "items".
      const { builtins } = this.evaluate(callee.object, scope) as Value & { builtins: Map<string, Value> };
      return super.evaluate({ ...node, callee: evaluated(builtins.get(method) ?? wrap(undefined)) }, scope);
    }
    if (!STRIPS.has(method)) return super.evaluate(node, scope);
    const text = this.evaluate(callee.object, scope).value;
    if (typeof text !== "string") throw new Error(`${method}() was called on something that is not a string`);
    return wrap(strip(text, method, this.evaluate(args[0], scope).value as string | undefined));
  }
}

/** Makes each list of statements one Program node, since the library renders such lists where no subclass can see. */
function wrapBlocks(statements: Node[], Program: new (body: Node[]) => Node): void {
  for (const statement of statements) {
    const blocks = statement as unknown as Record<string, Node[] | undefined>;
    for (const key of ["body", "alternate", "defaultBlock"]) {
      const body = blocks[key];
      if (!body?.length) continue;
      wrapBlocks(body, Program);
      blocks[key] = [Object.assign(new Program(body), { iteration: statement.type === "For" })];
    }
  }
}

/** As the `tojson` filter writes it. */
export function toJson(value: unknown): string {
  return dumps(wrap(value), { ensureAscii: false, indent: undefined, separators: undefined, sortKeys: false });
}

/** With the settings and globals that transformers gives Jinja. */
export function compile(source: string): Render {
  const program = new Template(source.replace(/\r\n?/g, "\n")).parsed;
  wrapBlocks(program.body, program.constructor as new (body: Node[]) => Node);
  return (variables) => {
    const scope = new Environment();
    for (const [name, value] of Object.entries({ ...GLOBALS, ...variables })) scope.setVariable(name, wrap(value));
    return str(new PythonInterpreter().evaluate(program, scope));
  };
}
