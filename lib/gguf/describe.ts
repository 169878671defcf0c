import { basename } from "node:path";
import type { FileHead } from "../addon/loading.js";
import { InferenceError } from "../errors.js";
import { storageOf } from "./blocks.js";
import { type Facts, headSize } from "./config.js";
import { damaged, lacking, quoted } from "./errors.js";
import { FAMILIES, type Family } from "./families.js";
import { type GgufFile, MAX_TENSORS, readHeader, type TensorInfo } from "./header.js";
import type { Metadata } from "./metadata.js";
import { splitName, translate } from "./tensor-names.js";

const ROPE_DIVISORS = "rope_freqs.weight";
const MAX_ROPE_BYTES = 16_384;
const MAX_LAYERS = 1024;

export interface Description {
  /** The config.json and gguf.json from which the addon builds the model. */
  made: FileHead[];
  metadata: Metadata;
}

function architectureOf(metadata: Metadata) {
  const { path } = metadata;
  const kind = metadata.string("general.type", "model");
  const name = metadata.string("general.architecture", kind);
  if (kind !== "model" || name === "clip") {
    const what = name === "clip" ? "a multimodal projector (mmproj)" : `of the type ${quoted(kind)}`;
    throw new InferenceError("UNSUPPORTED", `${path} is ${what}, not a language model. Name the model's own file.`);
  }
  const familyOf = FAMILIES.get(name);
  const wayOut = `Use a file of one of these: ${[...FAMILIES.keys()].join(", ")}.`;
  if (!familyOf) throw lacking(path, `the architecture ${quoted(name)}`, wayOut);
  const keys = metadata.under(name);
  if (keys.number("pooling_type", 0) > 0 || !keys.flag("attention.causal", true)) {
    throw lacking(path, "a model for embedding or reranking", "Use its safetensors checkpoint.");
  }
  if (metadata.has("prism.hadamard.version")) throw lacking(path, "weights under a Hadamard transform");
  return { familyOf, keys };
}

async function readParts(parts: GgufFile[]) {
  const tensors = new Map<string, TensorInfo>();
  let first: Metadata | undefined;
  for (const [index, part] of parts.entries()) {
    const { metadata, tensors: listed } = await readHeader(part);
    const [number, count] = [metadata.count("split.no", 0) + 1, metadata.count("split.count", 1) || 1];
    if (number !== index + 1 || count !== parts.length) {
      const message = `${part.path} is part ${number} of ${count} of a model, which its name does not say.`;
      throw new InferenceError("INVALID_MODEL", `${message} Name the parts as in model-00001-of-00003.gguf.`);
    }
    first ??= metadata;
    for (const tensor of listed) {
      if (tensors.has(tensor.name)) throw damaged(part.path, `the tensor ${quoted(tensor.name)} occurs twice`);
      tensors.set(tensor.name, tensor);
    }
    if (tensors.size > MAX_TENSORS) throw damaged(part.path, `the model has over ${MAX_TENSORS} tensors`);
  }
  return { metadata: first as Metadata, tensors };
}

async function readDivisors(tensor: TensorInfo): Promise<number[]> {
  const { dtype, data_offsets } = storageOf(tensor);
  const [start, end] = data_offsets;
  const bytes = dtype === "F32" && end - start <= MAX_ROPE_BYTES ? await tensor.file.read(start, end) : Buffer.alloc(0);
  const divisors = Array.from({ length: bytes.length / 4 }, (_, i) => bytes.readFloatLE(4 * i));
  if (divisors.length > 0 && divisors.every((divisor) => divisor > 0 && divisor < Infinity)) return divisors;
  throw damaged(tensor.file.path, `${ROPE_DIVISORS} is not a short list of positive float32 numbers`);
}

function listTensors(family: Family, facts: Facts, blocks: number) {
  const listed = new Map<string, object>();
  for (const tensor of facts.tensors.values()) {
    const { layer = -1, rest } = splitName(tensor.name);
    const predictsFurther = layer >= facts.layers && layer < blocks;
    if (tensor.name === ROPE_DIVISORS || predictsFurther || family.isIdle?.(layer, rest)) continue;
    const { path } = tensor.file;
    const name = translate(tensor.name, family.names);
    if (!name) throw lacking(path, `the tensor ${quoted(tensor.name)} in a ${family.type} model`);
    if (listed.has(name)) throw damaged(path, `${quoted(tensor.name)} and another tensor are both ${name}`);
    const interleaved = family.interleaved && /^attn_[qk]\./.test(rest) ? headSize(facts) : undefined;
    listed.set(name, { file: basename(path), ...storageOf(tensor), interleaved });
  }
  return Object.fromEntries(listed);
}

function madeFile(name: string, content: object): FileHead {
  const head = Buffer.from(JSON.stringify(content));
  return { name, size: head.length, head };
}

/** Restates a GGUF model, given as its parts in order, in the terms of a transformers checkpoint. Reads no weights. */
export async function describeGguf(parts: GgufFile[]): Promise<Description> {
  const { metadata, tensors } = await readParts(parts);
  const { familyOf, keys } = architectureOf(metadata);
  const blocks = keys.count("block_count", undefined, MAX_LAYERS);
  const layers = blocks - keys.count("nextn_predict_layers", 0, blocks);
  const divisors = tensors.get(ROPE_DIVISORS);
  const facts = { keys, tensors, layers, ropeDivisors: divisors && (await readDivisors(divisors)) };
  const family = familyOf(facts);
  const config = { model_type: family.type, from_gguf: true, ...family.config };
  return {
    made: [madeFile("config.json", config), madeFile("gguf.json", listTensors(family, facts, blocks))],
    metadata,
  };
}
