import { resolve } from "node:path";
import type { Handle } from "../addon/handles.js";
import type { DType, NativeTensor } from "../addon/tensors.js";
import { boolean, type Check, integer, invalid, listOf, number, oneOf, record, satisfying } from "../checks.js";
import { InferenceError } from "../errors.js";
import { release, runJob, withAddon } from "../native.js";
import { checkDType, MAX_AXES, MAX_VALUES, readValues, type Values, writeValues } from "./values.js";

type Axes = number | readonly number[];

const index = integer(-MAX_VALUES, MAX_VALUES);
const indices = listOf(index, MAX_AXES);
const finite = satisfying<number>("a finite number", Number.isFinite);
const flag = (value: unknown, name: string) => [Number(boolean(value, name))];
const epsilon = (value: unknown) => [number(0, 1)(value, "eps")];
const checkPath = satisfying<string>("a file's path", (v) => typeof v === "string" && v !== "" && !v.includes("\0"));

function grouping(groupSize: unknown, bits: unknown): number[][] {
  return [[oneOf(32, 64, 128)(groupSize, "groupSize")], [oneOf(2, 3, 4, 5, 6, 8)(bits, "bits")]];
}

/**
 * An MLX array. Operations have MLX's meanings, check their arguments and return at once; `data()` computes, off the
 * JavaScript thread. The memory is freed by `dispose` or by the collector. A tensor holds up to 2^31 - 1 values.
 */
export class Tensor {
  readonly shape: number[];
  readonly dtype: DType;
  readonly #native: NativeTensor;
  #disposed = false;

  private constructor(native: NativeTensor) {
    if (!native?.handle) throw new InferenceError("INVALID_ARGUMENT", "Make a tensor with Tensor.from, not with new.");
    this.#native = native;
    this.shape = [...native.shape];
    this.dtype = native.dtype;
  }

  /** @internal */
  static adopt(native: NativeTensor): Tensor {
    return new Tensor(native);
  }

  /** Copies the values. The shape defaults to one axis, and the type to that of the typed array, or else to float32. */
  static from(values: ArrayLike<number>, shape?: readonly number[], dtype?: DType): Tensor {
    return new Tensor(writeValues(values, shape, dtype));
  }

  /** Reads a safetensors file. */
  static async load(path: string): Promise<Record<string, Tensor>> {
    const file = resolve(checkPath(path, "path"));
    type Entry = { name: string; tensor: NativeTensor };
    const entries = await runJob<Entry[]>((addon, address) => addon.loadTensors(...address, file));
    return Object.fromEntries(entries.map(({ name, tensor }) => [name, new Tensor(tensor)]));
  }

  /** Writes a safetensors file, which appears whole or not at all. */
  static async save(path: string, tensors: Readonly<Record<string, Tensor>>): Promise<void> {
    const file = resolve(checkPath(path, "path"));
    const entries = Object.entries(record(tensors, "tensors")).map(([name, tensor]) => {
      if (name === "__metadata__") throw invalid("A tensor's name", "one that safetensors does not reserve", name);
      return { name, handle: Tensor.#handleOf(tensor, `tensors.${name}`) };
    });
    await runJob((addon, address) => addon.saveTensors(...address, file, entries));
  }

  static #handleOf: Check<Handle<"tensor">> = (value, name) => {
    if (typeof value !== "object" || value === null || !(#native in value)) throw invalid(name, "a Tensor", value);
    if (value.#disposed)
      throw new InferenceError("DISPOSED", `${name} has been disposed of, and cannot be used again.`);
    return value.#native.handle;
  };

  /** A copy that V8 owns. Half-precision values come back as a Float32Array, and booleans as a Uint8Array. */
  async data(): Promise<Values> {
    Tensor.#handleOf(this, "This tensor");
    return readValues(this.#native);
  }

  add(other: Tensor | number): Tensor {
    return this.#binary("add", other);
  }

  sub(other: Tensor | number): Tensor {
    return this.#binary("sub", other);
  }

  mul(other: Tensor | number): Tensor {
    return this.#binary("mul", other);
  }

  div(other: Tensor | number): Tensor {
    return this.#binary("div", other);
  }

  exp(): Tensor {
    return this.#one("exp");
  }

  log(): Tensor {
    return this.#one("log");
  }

  sqrt(): Tensor {
    return this.#one("sqrt");
  }

  matmul(other: Tensor): Tensor {
    return this.#one("matmul", [other]);
  }

  /** Over every axis unless some are given, as are `mean`, `max` and `softmax`. */
  sum(axes?: Axes, keepDims = false): Tensor {
    return this.#one("sum", [], [this.#axes(axes), flag(keepDims, "keepDims")]);
  }

  mean(axes?: Axes, keepDims = false): Tensor {
    return this.#one("mean", [], [this.#axes(axes), flag(keepDims, "keepDims")]);
  }

  max(axes?: Axes, keepDims = false): Tensor {
    return this.#one("max", [], [this.#axes(axes), flag(keepDims, "keepDims")]);
  }

  softmax(axis?: number): Tensor {
    return this.#one("softmax", [], [this.#axes(axis)]);
  }

  /** Without an axis, the index into the flattened tensor. */
  argmax(axis?: number): Tensor {
    return this.#one("argmax", [], [axis === undefined ? [] : [this.#axis(axis, "axis")]]);
  }

  /** One extent may be -1. */
  reshape(shape: readonly number[]): Tensor {
    return this.#one("reshape", [], [listOf(integer(-1, MAX_VALUES), MAX_AXES)(shape, "shape")]);
  }

  /** Reverses the axes unless their order is given. */
  transpose(axes?: readonly number[]): Tensor {
    return this.#one("transpose", [], [axes === undefined ? this.#axes(undefined).reverse() : this.#axes(axes)]);
  }

  /** Each has an entry for every axis. Negative indices count from the end. */
  slice(start: readonly number[], stop: readonly number[], strides?: readonly number[]): Tensor {
    const steps = listOf(integer(-(2 ** 30), 2 ** 30), MAX_AXES)(strides ?? this.#native.shape.map(() => 1), "strides");
    if (steps.includes(0)) throw invalid("strides", "free of zeros", strides);
    return this.#one("slice", [], [indices(start, "start"), indices(stop, "stop"), steps]);
  }

  /** This tensor, then the others. */
  concat(others: Tensor | readonly Tensor[], axis = 0): Tensor {
    return this.#one("concat", [others].flat(), [[this.#axis(axis, "axis")]]);
  }

  /** Without an axis, from the flattened tensor. An index out of range is reported by `data()`. */
  take(indices: Tensor, axis?: number): Tensor {
    return this.#one("take", [indices], [axis === undefined ? [] : [this.#axis(axis, "axis")]]);
  }

  /** The `k` largest values along the axis, in no particular order. */
  topk(k: number, axis = -1): Tensor {
    return this.#one("topk", [], [[integer(1, MAX_VALUES)(k, "k")], [this.#axis(axis, "axis")]]);
  }

  astype(dtype: DType): Tensor {
    return this.#apply("astype", [], [], checkDType(dtype, "dtype"))[0] as Tensor;
  }

  rmsNorm(weight: Tensor | null | undefined, eps: number): Tensor {
    return this.#one("rmsNorm", weight ? [weight] : [], [epsilon(eps)]);
  }

  layerNorm(weight: Tensor | null | undefined, bias: Tensor | null | undefined, eps: number): Tensor {
    return this.#one("layerNorm", [weight, bias].filter(Boolean), [epsilon(eps), [Number(!!weight)]]);
  }

  /** Rotates the first `dims` values of [batch, ..., positions, values]. It takes either `base` or `freqs`. */
  rope(dims: number, traditional: boolean, base: number | null, scale: number, offset: number, freqs?: Tensor): Tensor {
    return this.#one("rope", freqs ? [freqs] : [], [
      [integer(2, MAX_VALUES)(dims, "dims")],
      flag(traditional, "traditional"),
      base === null || base === undefined ? [] : [finite(base, "base")],
      [finite(scale, "scale")],
      [index(offset, "offset")],
    ]);
  }

  /** With this tensor as the queries. All three are [batch, heads, positions, values]. */
  attention(keys: Tensor, values: Tensor, scale: number, mask?: "causal" | Tensor): Tensor {
    const causal = mask === "causal";
    const inputs = causal || mask === undefined ? [keys, values] : [keys, values, mask];
    return this.#one("attention", inputs, [[finite(scale, "scale")], [Number(causal)]]);
  }

  /** MLX's affine quantization, along the last axis. */
  quantize(groupSize = 64, bits = 4): [weights: Tensor, scales: Tensor, biases: Tensor] {
    return this.#apply("quantize", [], grouping(groupSize, bits)) as [Tensor, Tensor, Tensor];
  }

  dequantize(scales: Tensor, biases: Tensor, groupSize = 64, bits = 4): Tensor {
    return this.#one("dequantize", [scales, biases], grouping(groupSize, bits));
  }

  quantizedMatmul(weights: Tensor, scales: Tensor, biases: Tensor, transpose = true, groupSize = 64, bits = 4): Tensor {
    const settings = [flag(transpose, "transpose"), ...grouping(groupSize, bits)];
    return this.#one("quantizedMatmul", [weights, scales, biases], settings);
  }

  /** Tensors that were made from this one, and reads that have begun, still work. Safe to repeat. */
  dispose(): void {
    this.#disposed = true;
    release(this.#native.handle);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #axis(value: unknown, name: string): number {
    const rank = this.#native.shape.length;
    return (integer(-rank, rank - 1)(value, name) + rank) % rank;
  }

  #axes(axes: Axes | undefined): number[] {
    if (axes === undefined) return [...this.#native.shape.keys()];
    return Array.isArray(axes)
      ? listOf((v, name) => this.#axis(v, name), MAX_AXES)(axes, "axes")
      : [this.#axis(axes, "axis")];
  }

  #binary(name: string, other: Tensor | number): Tensor {
    return typeof other === "number" ? this.#one(name, [], [[other]]) : this.#one(name, [other]);
  }

  #one(name: string, others: unknown[] = [], settings: number[][] = []): Tensor {
    return this.#apply(name, others, settings)[0] as Tensor;
  }

  #apply(name: string, others: unknown[], settings: number[][], dtype: DType | "" = ""): Tensor[] {
    const inputs = [
      Tensor.#handleOf(this, "This tensor"),
      ...others.map((other) => Tensor.#handleOf(other, `An argument of ${name}`)),
    ];
    return withAddon((addon) => addon.tensorApply(name, inputs, settings, dtype)).map((native) => new Tensor(native));
  }
}
