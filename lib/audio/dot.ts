import { InferenceError, messageOf } from "../errors.js";

// A dot product in WebAssembly's SIMD, which makes resampling several times faster than JavaScript can. It is too small to
// be worth a compiler, so it is assembled here. Every length and index is under 128, and so takes one byte.

/** Floats that `dot` takes in each turn of its loop. */
export const LANES = 8;

export interface DotKernel {
  /** 512 KiB. */
  memory: Float32Array;
  /** Of the floats from byte `x` up to byte `end`, with as many from byte `y`. Their number is a multiple of LANES. */
  dot(x: number, y: number, end: number): number;
}

const [I32, F32, V128] = [0x7f, 0x7d, 0x7b];
const [X, Y, END, LOW, HIGH] = [0, 1, 2, 3, 4];
const get = (local: number) => [0x20, local];
const set = (local: number) => [0x21, local];
const load = (local: number, offset: number) => [...get(local), 0xfd, 0x00, 2, offset];
const lane = (local: number, index: number) => [...get(local), 0xfd, 0x1f, index];
const op = {
  loop: [0x03, 0x40],
  end: [0x0b],
  repeatIf: [0x0d, 0],
  i32Const: [0x41],
  i32Less: [0x49],
  i32Add: [0x6a],
  f32Add: [0x92],
  f32x4Add: [0xfd, 0xe4, 0x01],
  f32x4Mul: [0xfd, 0xe6, 0x01],
};

const sized = (...parts: (number | number[])[]) => [parts.flat().length, ...parts.flat()];
const name = (text: string) => sized([...Buffer.from(text)]);

function assemble(): Uint8Array {
  const body = [
    op.loop,
    [load(X, 0), load(Y, 0), op.f32x4Mul, get(LOW), op.f32x4Add, set(LOW)],
    [load(X, 16), load(Y, 16), op.f32x4Mul, get(HIGH), op.f32x4Add, set(HIGH)],
    [X, Y].flatMap((pointer) => [get(pointer), op.i32Const, 4 * LANES, op.i32Add, set(pointer)]),
    [get(X), get(END), op.i32Less, op.repeatIf],
    op.end,
    [get(LOW), get(HIGH), op.f32x4Add, set(LOW)],
    [lane(LOW, 0), lane(LOW, 1), lane(LOW, 2), lane(LOW, 3), op.f32Add, op.f32Add, op.f32Add],
    op.end,
  ].flat(2);
  const header = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const types = [1, ...sized(1, 0x60, sized(I32, I32, I32), sized(F32))];
  const functions = [3, ...sized(1, 0)];
  const eightPages = [5, ...sized(1, 0, 8)];
  const exported = [7, ...sized(2, name("dot"), [0, 0], name("memory"), [2, 0])];
  const code = [10, ...sized(1, sized([1, 2, V128], body))];
  return Uint8Array.from([header, types, functions, eightPages, exported, code].flat());
}

declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: { dot: DotKernel["dot"]; memory: { buffer: ArrayBuffer } } };
};

let kernel: DotKernel | undefined;

/** There is one for the thread. */
export function dotKernel(): DotKernel {
  if (kernel) return kernel;
  try {
    const { dot, memory } = new WebAssembly.Instance(new WebAssembly.Module(assemble())).exports;
    kernel = { dot, memory: new Float32Array(memory.buffer) };
    return kernel;
  } catch (cause) {
    const message = `Resampling needs WebAssembly (${messageOf(cause)}). Allow it in this process, or pass 16 kHz audio.`;
    throw new InferenceError("NATIVE_LOAD_FAILED", message, { cause });
  }
}
