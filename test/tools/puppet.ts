import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Model, Tensor } from "../../lib/index.js";
import { checkpoint, EOS, editWeights } from "../model/support.js";

const HIDDEN = 64;
const FIRST_FREE = 296;

/** Hermes' calls. The assistant's header ends in ":" after a tool's result, and in a newline otherwise. */
const templateOf = (opening: string) => `
{%- macro header(before) %}<|im_start|>assistant{{ ":" if before.role == "tool" else "\\n" }}{% endmacro %}
{%- if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>{% endif %}
{%- for turn in messages %}
  {%- if turn.role == "assistant" %}{{ header(messages[loop.index0 - 1]) }}
  {%- else %}<|im_start|>{{ turn.role + "\\n" }}{% endif %}
  {{- turn.content }}
  {%- for call in turn.tool_calls or [] %}
    {{- "\\n" if turn.content or not loop.first else "" }}
    {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' + call.function.arguments | tojson }}
    {{- "}\\n</tool_call>" }}
  {%- endfor %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}{{ header(messages[-1]) }}${opening}{% endif %}`;

export const call = (name: string, args: string) =>
  `<tool_call>\n{"name": "${name}", "arguments": ${args}}\n</tool_call>`;

/**
 * A checkpoint that replies with `first`, or after a tool's result with `later`. Each piece is one token, which decides
 * the next, so the pieces of a reply must all differ. After any other token it would end its turn.
 */
export async function puppet(first: string[], later: string[] = [], opening = ""): Promise<string> {
  const folder = checkpoint("llama-f32");
  const { added_tokens, model } = JSON.parse(readFileSync(join(folder, "tokenizer.json"), "utf8"));
  const pieces = [...new Set([...first, ...later])];
  const idOf = (piece: string) => FIRST_FREE + pieces.indexOf(piece);
  const added = pieces.map((content) => ({ ...added_tokens[0], id: idOf(content), content, special: false }));
  const vocab = FIRST_FREE + pieces.length;

  const next = new Map<number, number>();
  for (const [start, script] of [
    [model.vocab.Ċ, first],
    [model.vocab[":"], later],
  ] as [number, string[]][]) {
    for (const [i, piece] of script.entries()) next.set(i === 0 ? start : idOf(script[i - 1] as string), idOf(piece));
  }
  const [embedding, head] = [new Float32Array(vocab * HIDDEN), new Float32Array(vocab * HIDDEN)];
  const keys = [...next.keys()];
  for (let token = 0; token < vocab; token++) {
    const axis = keys.indexOf(token) + 1;
    embedding[token * HIDDEN + axis] = 1;
    head[EOS * HIDDEN + axis] = 2;
    head[(next.get(token) ?? EOS) * HIDDEN + axis] = 4;
  }

  const files = {
    "config.json": { vocab_size: vocab, max_position_embeddings: 4096 },
    "tokenizer.json": { added_tokens: [...added_tokens, ...added] },
    "tokenizer_config.json": { chat_template: templateOf(opening) },
  };
  return editWeights(checkpoint("llama-f32", files), (weights) => ({
    ...Object.fromEntries(Object.entries(weights).map(([name, tensor]) => [name, tensor.mul(0)])),
    "model.embed_tokens.weight": Tensor.from(embedding, [vocab, HIDDEN]),
    "model.norm.weight": Tensor.from(Array(HIDDEN).fill(1)),
    "lm_head.weight": Tensor.from(head, [vocab, HIDDEN]),
  }));
}

export const promptOf = async (model: Model, ...args: Parameters<Model["tokenize"]>) =>
  model.detokenize(await model.tokenize(...args));
