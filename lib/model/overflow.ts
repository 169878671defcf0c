import { InferenceError } from "../errors.js";
import type { Message } from "../text/index.js";
import { textOf } from "../text/prompt.js";

/** Roughly what a template adds to a message, in characters. */
const MARKUP = 16;
/** Text with more characters than this for each token of room is not worth encoding. */
const MAX_CHARACTERS_PER_TOKEN = 32;
/** The share of the room for older turns that may stay empty, so that later calls can cut at the same place. */
const SLACK = 1 / 3;

type Shortened<Encoded> = Encoded & { droppedMessages: number };

/** Where a turn starts: at which message, and after how many characters of earlier turns. */
interface Turn {
  index: number;
  offset: number;
}

/** Without reasoning, which most templates drop from past turns: counting it would rule out histories that fit. */
function sizeOf(message: Message): number {
  return MARKUP + textOf(message).length + (message.toolCalls ? JSON.stringify(message.toolCalls).length : 0);
}

/** A turn starts with a user message, or with the system messages just before one. So calls keep their results. */
function turnsOf(messages: readonly Message[], first: number): Turn[] {
  const turns = [{ index: first, offset: 0 }];
  let offset = 0;
  let opening: Turn | undefined;
  for (const [index, message] of messages.entries()) {
    if (index < first) continue;
    opening ??= { index, offset };
    if (message.role === "user" && opening.index > first) turns.push(opening);
    if (message.role !== "system") opening = undefined;
    offset += sizeOf(message);
  }
  return turns;
}

/** How many tokens a prompt may have, if the reply is to have room. */
export function promptBudget(contextLength: number, maxTokens = Infinity): number {
  return contextLength - Math.ceil(maxTokens === Infinity ? contextLength / 4 : Math.min(maxTokens, contextLength / 2));
}

/**
 * Encodes the leading system messages and the latest turns within `budget` tokens, or else only the last turn.
 *
 * The cut is found by bisecting a power of two, counted in characters from the history's start, and is the first that
 * is good enough. So a history that has grown meets the same cuts in the same order, and mostly keeps its prefix.
 */
export async function dropOldest<Encoded extends { ids: Uint32Array }>(
  messages: readonly Message[],
  budget: number,
  encode: (messages: readonly Message[]) => Promise<Encoded>,
): Promise<Shortened<Encoded>> {
  const first = Math.max(
    0,
    messages.findIndex(({ role }) => role !== "system"),
  );
  const turns = turnsOf(messages, first);
  const last = turns.at(-1) as Turn;
  const from = async ({ index }: Turn): Promise<Shortened<Encoded>> => ({
    ...(await encode([...messages.slice(0, first), ...messages.slice(index)])),
    droppedMessages: index - first,
  });
  if (turns.length === 1) return from(last);

  const tried = new Map<Turn, Shortened<Encoded> | undefined>();
  const ifItFits = async (offset: number) => {
    const turn = turns.find((one) => one.offset >= offset) ?? last;
    if (last.offset - turn.offset > MAX_CHARACTERS_PER_TOKEN * budget) return undefined;
    if (!tried.has(turn)) tried.set(turn, await from(turn).catch(unlessOverflow));
    const result = tried.get(turn);
    return result && result.ids.length <= budget ? result : undefined;
  };

  const whole = await ifItFits(0);
  if (whole) return whole;
  let best = await from(last);
  tried.set(last, best);
  if (best.ids.length >= budget) return best;
  const enough = budget - SLACK * (budget - best.ids.length);
  for (let low = 0, high = 2 ** Math.ceil(Math.log2(last.offset)); high - low > 1 && best.ids.length < enough; ) {
    const middle = (low + high) / 2;
    const result = await ifItFits(middle);
    if (result) [best, high] = [result, middle];
    else low = middle;
  }
  return best;
}

function unlessOverflow(error: unknown): undefined {
  if (!(error instanceof InferenceError && error.code === "CONTEXT_OVERFLOW")) throw error;
}
