import { describe, expect, test } from "vitest";
import { describeGguf } from "../../lib/gguf/describe.js";
import { localFile } from "../../lib/gguf/local.js";
import { loadModel } from "../../lib/index.js";
import { bestOf, longestBlock } from "../event-loop.js";
import { failure } from "../support.js";
import { bytesOf, patched, renamed, saved, stringList, text, uint, withKey } from "./support.js";

const qwen = bytesOf("qwen3");
const at = (offset: number, bytes: Buffer) =>
  Buffer.concat([qwen.subarray(0, offset), bytes, qwen.subarray(offset + bytes.length)]);
const integer = (value: number) => Buffer.concat([uint(4, 4), uint(4, value)]);
const MATRIX = "blk.0.ffn_up.weight";
// What follows a matrix's name: its rank, two sizes, its type and its offset.
const [COLUMNS, TYPE, OFFSET] = [4, 20, 24];

const REFUSALS: Record<string, Record<string, Buffer>> = {
  UNSUPPORTED: {
    "in the type IQ2_XXS": patched(qwen, MATRIX, TYPE, uint(4, 16)),
    "in the type numbered 99": patched(qwen, MATRIX, TYPE, uint(4, 99)),
    'the architecture "mamba"': renamed(qwen, "qwen3", "mamba"),
    'the tensor "blk.0.ffn_xy.weight"': renamed(qwen, MATRIX, "blk.0.ffn_xy.weight"),
    mmproj: Buffer.concat([
      qwen.subarray(0, 8),
      uint(8, 0),
      uint(8, 1),
      text("general.architecture"),
      uint(4, 8),
      text("clip"),
    ]),
    "embedding or reranking": withKey(qwen, "qwen3.pooling_type", integer(3)),
    'RoPE scaling "ntk2"': renamed(qwen, "yarn", "ntk2"),
    "version 1": at(4, uint(4, 1)),
    "big-endian": at(4, uint(4, 3 << 24)),
  },
  INVALID_MODEL: {
    "not a GGUF file": Buffer.from("version https://git-lfs"),
    "header runs past its end": qwen.subarray(0, 2000),
    '" runs past its end': qwen.subarray(0, -100),
    "tensors, over the limit": at(8, uint(8, 2 ** 60)),
    "keys, over the limit": at(16, uint(8, 2 ** 40)),
    "its header runs past": patched(qwen, "tokenizer.ggml.tokens", 8, uint(8, 2 ** 50)),
    "not whole blocks of Q4_K": patched(qwen, MATRIX, TYPE, uint(4, 12)),
    "is not aligned": patched(qwen, MATRIX, OFFSET, uint(8, 3)),
    "occurs twice": renamed(qwen, MATRIX, "blk.1.ffn_up.weight"),
    "mlp.up_proj.weight": patched(qwen, MATRIX, COLUMNS, uint(8, 16)),
    "has no qwen3.block_count": renamed(qwen, "qwen3.block_count", "qwen3.block_total"),
    "block_count is not an integer from 0 to 1024": patched(qwen, "qwen3.block_count", 4, uint(4, 2 ** 31)),
    "a power of two": withKey(qwen, "general.alignment", integer(0)),
    "in general.sampling, topP": withKey(qwen, "general.sampling.top_p", integer(7)),
    "is part 1 of 2": withKey(qwen, "split.count", integer(2)),
  },
};

describe.each(Object.entries(REFUSALS))("%s", (code, files) => {
  test.each(Object.entries(files))("%s", async (message, bytes) => {
    await expect(loadModel(saved(bytes), { threads: 1 })).rejects.toMatchObject(failure(code, message));
  });
});

test("a header with 800,000 strings does not hold up the event loop", async () => {
  const token = text("twelve bytes");
  const list = Buffer.concat([stringList([]).subarray(0, 8), uint(8, 8e5), Buffer.alloc(8e5 * token.length, token)]);
  const file = await localFile(saved(withKey(qwen, "long.list", list)));
  expect(await bestOf(100, () => longestBlock(() => describeGguf([file])))).toBeLessThan(100);
});
