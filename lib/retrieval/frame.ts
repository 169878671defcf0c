// The special tokens that go around a text, or around a pair of texts.

import { isRecord } from "../checks.js";

export interface Frame {
  before: number[];
  /** Between the two texts of a pair. */
  between: number[];
  after: number[];
  /** How many tokens of `between` are still of type 0. Undefined if every token is of that type. */
  firstType?: number | undefined;
}

export interface Frames {
  single: Frame;
  pair: Frame;
}

/** One input of the model. */
export interface Framed {
  parts: ArrayLike<number>[];
  length: number;
  firstLength: number;
}

type Piece = Partial<Record<"SpecialToken" | "Sequence", { id: string; type_id: number }>>;

interface Processor {
  type: string;
  processors?: Processor[];
  cls: [string, number];
  sep: [string, number];
  single: Piece[];
  pair: Piece[];
  special_tokens: Record<string, { ids: number[] }>;
}

const BARE: Frame = { before: [], between: [], after: [] };

function fromTemplate(pieces: Piece[], texts: string, { special_tokens }: Processor): Frame {
  if (pieces.map(({ Sequence }) => Sequence?.id ?? "").join("") !== texts) throw new Error("a template lacks its text");
  const runs: { id: number; type: number }[][] = [[]];
  for (const { SpecialToken: token } of pieces) {
    const ids = token && special_tokens[token.id]?.ids;
    if (!token) runs.push([]);
    else if (ids) runs.at(-1)?.push(...ids.map((id) => ({ id, type: token.type_id })));
    else throw new Error(`its post-processor has no id for ${token.id}`);
  }
  const [before = [], after = [], between = []] = [runs.shift(), runs.pop(), runs.pop()];
  const idsOf = (run: { id: number }[]) => run.map(({ id }) => id);
  const typed = pieces.some(({ Sequence }) => Sequence?.id === "B" && Sequence.type_id !== 0);
  const firstType = typed ? between.filter(({ type }) => type === 0).length : undefined;
  return { before: idsOf(before), between: idsOf(between), after: idsOf(after), firstType };
}

function framesIn(processor: Processor): Frames[] {
  const { type, cls, sep } = processor;
  if (type === "ByteLevel") return [];
  if (type === "Sequence") return (processor.processors ?? []).flatMap(framesIn);
  if (type === "TemplateProcessing") {
    const single = fromTemplate(processor.single, "A", processor);
    return [{ single, pair: fromTemplate(processor.pair, "AB", processor) }];
  }
  if (type !== "BertProcessing" && type !== "RobertaProcessing") throw new Error(`its post-processor is ${type}`);
  const single = { before: [cls[1]], between: [], after: [sep[1]] };
  const middle = type === "BertProcessing" ? { between: [sep[1]], firstType: 1 } : { between: [sep[1], sep[1]] };
  return [{ single, pair: { ...single, ...middle } }];
}

/** Takes the post_processor of tokenizer.json, and throws if it is malformed. */
export function framesOf(processor: unknown): Frames {
  const [frames = { single: BARE, pair: BARE }, ...more] = isRecord(processor) ? framesIn(processor as never) : [];
  if (more.length > 0) throw new Error("it has two post-processors that add tokens");
  const ids = [frames.single, frames.pair].flatMap(({ before, between, after }) => [...before, ...between, ...after]);
  if (!ids.every((id) => Number.isInteger(id) && id >= 0)) throw new Error("its post-processor has a bad id");
  return frames;
}

export function sizeOf({ before, between, after }: Frame): number {
  return before.length + between.length + after.length;
}

export function enclose(frame: Frame, first: ArrayLike<number>, second: ArrayLike<number> = []): Framed {
  const { before, between, after, firstType } = frame;
  const length = sizeOf(frame) + first.length + second.length;
  const firstLength = firstType === undefined ? length : before.length + first.length + firstType;
  return { parts: [before, first, between, second, after], length, firstLength };
}

/** How much of the first text of a pair is kept, when the longer is cut first. It also gets an odd token. */
export function shareOfFirst(first: number, second: number, room: number): number {
  const half = first > second ? Math.ceil(room / 2) : Math.floor(room / 2);
  return Math.min(first, Math.max(half, room - second));
}
