import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { type DType, Tensor } from "../../lib/index.js";
import { cleanExit, runScript, startNode } from "../model/child.js";
import { newFolder } from "../model/support.js";
import { failure } from "../support.js";
import { listOf } from "./reference.js";

const SAMPLES: [DType, number[], Awaited<ReturnType<Tensor["data"]>>][] = [
  ["float32", [0.1, -0, NaN, -Infinity], Float32Array.of(0.1, -0, NaN, -Infinity)],
  ["float16", [0.1, 2049, 1e5, -1], Float32Array.of(1638 / 2 ** 14, 2048, Infinity, -1)],
  ["bfloat16", [0.1, 257, 2 ** 100, NaN], Float32Array.of(205 / 2 ** 11, 256, 2 ** 100, NaN)],
  ["int32", [-(2 ** 31), 2 ** 31 - 1, 0, 1], Int32Array.of(-(2 ** 31), 2 ** 31 - 1, 0, 1)],
  ["uint32", [2 ** 32 - 1, 2 ** 24 + 1, 0, 1], Uint32Array.of(2 ** 32 - 1, 2 ** 24 + 1, 0, 1)],
  ["uint8", [255, 128, 0, 1], Uint8Array.of(255, 128, 0, 1)],
  ["bool", [0, 1, 256, 0.5], Uint8Array.of(0, 1, 1, 1)],
];
const matrix = Tensor.from([1, 2, 3, 4, 5, 6], [2, 3]);
const throwing = (code: string, message: string) => expect.objectContaining(failure(code, message));

describe("values", () => {
  test.each(SAMPLES)("of %s come back in its precision", async (dtype, values, expected) => {
    const tensor = Tensor.from(values, [2, 2], dtype);
    expect(tensor).toMatchObject({ shape: [2, 2], dtype });
    expect(await tensor.data()).toEqual(expected);
  });

  test.each([
    ["Float64Array", "float32"],
    ["Float32Array", "float32"],
    ["Int32Array", "int32"],
    ["Uint32Array", "uint32"],
    ["Uint8Array", "uint8"],
  ])("in a view of another realm's %s are %s", async (name, dtype) => {
    const tensor = Tensor.from(runInNewContext(`${name}.of(1, 2, 3).subarray(1)`));
    expect([tensor.dtype, tensor.shape, await listOf(tensor)]).toEqual([dtype, [2], [2, 3]]);
  });

  test("are copied on the way in and on the way out", async () => {
    const source = Float32Array.of(1, 2);
    const tensor = Tensor.from(source);
    source.fill(0);
    tensor.shape[0] = 99;
    const first = await tensor.data();
    // Only memory that V8 owns can be transferred.
    structuredClone(first.fill(7), { transfer: [first.buffer as ArrayBuffer] });
    expect([first.length, await listOf(tensor)]).toEqual([0, [1, 2]]);
  });

  test("may be one, none or millions", async () => {
    expect(await listOf(Tensor.from([3], []).add(1))).toEqual([4]);
    expect(await listOf(Tensor.from([], [2, 0]).sum(1))).toEqual([0, 0]);
    const many = Int32Array.from({ length: 2_500_001 }, (_, i) => i);
    expect(Buffer.from((await Tensor.from(many).data()).buffer).equals(Buffer.from(many.buffer))).toBe(true);
  });

  test("take the types that MLX gives them", async () => {
    const integers = Tensor.from(Int32Array.of(-3, 4));
    const results = [integers.add(1), integers.mul(0.5), integers.div(2), integers.astype("float16").mul(2)];
    expect(results.map(({ dtype }) => dtype)).toEqual(["int32", "float32", "float32", "float16"]);
    expect((await Promise.all(results.map(listOf))).flat()).toEqual([-2, 5, -1.5, 2, -1.5, 2, -6, 8]);
    expect(await Tensor.from([-1.9, 2.9]).astype("int32").data()).toEqual(Int32Array.of(-1, 2));
    expect(await listOf(Tensor.from(Uint8Array.of(200)).add(1000))).toEqual([1200]);
  });
});

test.each<[string, () => unknown]>([
  ["shape", () => Tensor.from([1, 2, 3], [2, 2])],
  ["shape", () => Tensor.from([], [0, 2 ** 30, 2 ** 30])],
  ["values[1]", () => Tensor.from([1, "2"] as never)],
  ["values[0]", () => Tensor.from([256], [1], "uint8")],
  ["values[0]", () => Tensor.from([0.5], [1], "int32")],
  ["dtype", () => Tensor.from([1], [1], "float64" as never)],
  ["Tensor.from", () => Reflect.construct(Tensor, [[1]])],
  ["a Tensor", () => matrix.add([1] as never)],
  ["[2, 3] and float32[2]", () => matrix.add(Tensor.from([1, 2]))],
  ["matmul", () => matrix.matmul(matrix)],
  ["axis", () => matrix.sum(2)],
  ["reshape", () => matrix.reshape([4, -1])],
  ["transpose", () => matrix.transpose([0, 0])],
  ["strides", () => matrix.slice([0, 0], [1, 1], [1, 0])],
  ["overflows", () => Tensor.from([], [0, 2 ** 31 - 1]).slice([0, 0], [0, 2 ** 31 - 1], [1, 2 ** 30])],
  ["topk", () => matrix.topk(4)],
  ["quantize", () => matrix.quantize()],
  [
    "rows",
    () => {
      const ones = (rows: number) => Tensor.from(new Float32Array(rows * 64).fill(1), [rows, 64]);
      const [[weights], [, scales, biases]] = [ones(8).quantize(), ones(1).quantize()];
      return ones(1).quantizedMatmul(weights, scales, biases);
    },
  ],
])("a faulty call throws at once, and names %s", (name, call) =>
  expect(call).toThrow(throwing("INVALID_ARGUMENT", name)),
);

test("an index out of range fails each read, and harms no other tensor", async () => {
  const taken = matrix.take(Tensor.from(Int32Array.of(0, 3)), 1);
  for (const tensor of [taken, taken, taken.add(1)]) {
    await expect(tensor.data()).rejects.toMatchObject(failure("INVALID_ARGUMENT", "index 3"));
  }
  expect(await listOf(matrix.sum())).toEqual([21]);
});

test("a disposed tensor cannot be used, but what was made from it can", async () => {
  const tensor = Tensor.from([1, 2]);
  const [derived, reading] = [tensor.mul(2), listOf(tensor)];
  tensor.dispose();
  tensor[Symbol.dispose]();
  expect([await reading, await listOf(derived)]).toEqual([
    [1, 2],
    [2, 4],
  ]);
  await expect(tensor.data()).rejects.toMatchObject({ code: "DISPOSED" });
  expect(() => tensor.exp()).toThrow(throwing("DISPOSED", "disposed"));
  expect(() => derived.add(tensor)).toThrow(throwing("DISPOSED", "disposed"));
});

describe("files", () => {
  test("hold every type, shape and name", async () => {
    const path = join(newFolder(), "tensors.safetensors");
    const tensors = Object.fromEntries([
      ...SAMPLES.map(([dtype, values]) => [dtype, Tensor.from(values, [4, 1], dtype)] as const),
      ['é "森"\n\\', matrix.transpose()],
      ["__proto__", Tensor.from([5], [])],
      ["", Tensor.from([], [0, 3])],
    ]);
    await Tensor.save(path, tensors);
    const loaded = await Tensor.load(path);
    expect(Object.keys(loaded).sort()).toEqual(Object.keys(tensors).sort());
    for (const [name, tensor] of Object.entries(loaded)) {
      const original = tensors[name] as Tensor;
      expect([tensor.shape, tensor.dtype, await tensor.data()]).toEqual([
        original.shape,
        original.dtype,
        await original.data(),
      ]);
    }
  });

  test("are in the safetensors format", async () => {
    const path = join(newFolder(), "one.safetensors");
    await Tensor.save(path, { one: Tensor.from([1, -2], [1, 2], "bfloat16") });
    const file = readFileSync(path);
    const end = 8 + Number(file.readBigUInt64LE());
    expect(JSON.parse(file.toString("utf8", 8, end)).one).toEqual({
      dtype: "BF16",
      shape: [1, 2],
      data_offsets: [0, 4],
    });
    expect(file.toString("hex", end)).toBe("803f00c0");
  });

  test("that are absent or damaged are named", async () => {
    const path = join(newFolder(), "cut.safetensors");
    await expect(Tensor.load(path)).rejects.toMatchObject(failure("NOT_FOUND", path));
    await Tensor.save(path, { matrix });
    truncateSync(path, readFileSync(path).length - 1);
    await expect(Tensor.load(path)).rejects.toMatchObject(failure("INVALID_MODEL", path));
  });

  test("stay as they were if saving fails", async () => {
    const folder = newFolder();
    const path = join(folder, "kept");
    writeFileSync(path, "before");
    const faulty = matrix.take(Tensor.from(Int32Array.of(99)));
    await expect(Tensor.save(path, { matrix, faulty })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    await expect(Tensor.save(join(path, "below"), { matrix })).rejects.toMatchObject(failure("IO_FAILED", path));
    expect([readdirSync(folder), readFileSync(path, "utf8")]).toEqual([["kept"], "before"]);
  });
});

describe("in a process of its own, since a fault would be a crash", () => {
  test("a huge result costs nothing until it is read, and is refused if it cannot be had", async () => {
    const outcome = await runScript(`
      const zeros = (...shape) => Tensor.from(new Float32Array(shape.reduce((a, b) => a * b)), shape);
      const attempt = (make) => (async () => make().data())().catch((error) => console.log(error.code));
      console.log(String(zeros(40_000, 1).add(zeros(1, 40_000)).exp().shape), process.memoryUsage.rss() < 1e9);
      await attempt(() => zeros(1e5, 1).add(zeros(1, 1e5)));
      await attempt(() => zeros(1e5, 1).matmul(zeros(1, 1e5)));
      const long = zeros(1, 1, 2 ** 21, 1);
      await attempt(() => long.attention(long, long, 1));
      console.log((await zeros(2).add(1).sum().data())[0]);`);
    expect(outcome).toEqual(cleanExit("40000,40000 true\nINVALID_ARGUMENT\nINVALID_ARGUMENT\nOUT_OF_MEMORY\n2\n"));
  });

  test("a long chain is computed, or freed unread, and a shared step runs once", async () => {
    const outcome = await runScript(`
      function chain(length, step) {
        let x = Tensor.from([1]);
        for (let i = 0; i < length; i++) {
          const last = x;
          x = step(last);
          last.dispose();
        }
        return x;
      }
      chain(100_000, (x) => x.exp()).dispose();
      console.log((await chain(10_000, (x) => x.add(1)).data())[0]);
      console.log(Math.log2((await chain(100, (x) => x.add(x)).data())[0]));`);
    expect(outcome).toEqual(cleanExit("10001\n100\n"));
  });

  test("tensors that are never disposed of are collected", async () => {
    const outcome = await runScript(`
      const values = new Float32Array(1 << 22);
      let peak = 0;
      for (let i = 0; i < 100; i++) {
        await Tensor.from(values).max().data();
        peak = Math.max(peak, process.memoryUsage.rss());
      }
      console.log(peak < 50 * values.byteLength);`);
    expect(outcome).toEqual(cleanExit("true\n"));
  });

  test("random calls either work or throw an InferenceError", async () => {
    const { code, stdout, stderr } = await startNode([join(__dirname, "random-calls.mjs"), "0", "5000"]).ended;
    const lastLine = stdout.trimEnd().split("\n").at(-1);
    expect({ code, stdout: lastLine, stderr }).toEqual(cleanExit("27 of 27 operations worked"));
  });
});
