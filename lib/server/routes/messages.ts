import { type Check, isRecord, listOf, nonEmptyString, oneOf, record, string } from "../../checks.js";
import { messageOf } from "../../errors.js";
import type { Message, ToolCall } from "../../index.js";
import { parseJson } from "../body.js";
import { refusal } from "../errors.js";
import { fields, idle, only } from "../fields.js";
import { content } from "./parts.js";

const MAX_ITEMS = 10_000;

const callArguments: Check<ToolCall["arguments"]> = (value, name) => {
  const json = string(value, name).trim() || "{}";
  try {
    const parsed = parseJson(json);
    if (isRecord(parsed)) return parsed;
    throw new Error("it is no object");
  } catch (error) {
    throw refusal(name, `${name} must hold an object as JSON, but ${messageOf(error)}.`);
  }
};

// `index`, `parsed` and `parsed_arguments` are what clients add to a reply before they send it back.
const callFields = fields(
  {
    type: only("function"),
    id: string,
    index: idle,
    function: fields({ name: nonEmptyString, arguments: callArguments, parsed_arguments: idle }, "name"),
  },
  "id",
  "function",
);

const toolCall: Check<ToolCall> = (value, name) => {
  const { id, function: call } = callFields(value, name);
  return { id, name: call.name, arguments: call.arguments ?? {} };
};

const common = { role: idle, content, name: only(""), cache_control: idle };
const plainFields = fields(common, "content");
const toolFields = fields({ ...common, name: idle, tool_call_id: string }, "content", "tool_call_id");
const assistantFields = fields({
  ...common,
  refusal: string,
  reasoning_content: string,
  reasoning: string,
  tool_calls: listOf(toolCall, MAX_ITEMS),
  annotations: idle,
  parsed: idle,
});

const role = oneOf("system", "developer", "user", "assistant", "tool");

const message: Check<Message> = (value, name) => {
  const given = role(record(value, name).role, `${name}.role`);
  if (given === "tool") {
    const { content, tool_call_id } = toolFields(value, name);
    return { role: given, content, toolCallId: tool_call_id };
  }
  if (given === "assistant") {
    const turn = assistantFields(value, name);
    const reasoning = turn.reasoning_content ?? turn.reasoning;
    return { role: given, content: turn.content ?? turn.refusal ?? "", reasoning, toolCalls: turn.tool_calls };
  }
  return { role: given === "developer" ? "system" : given, content: plainFields(value, name).content };
};

export const messages: Check<Message[]> = (value, name) => {
  const list = listOf(message, MAX_ITEMS)(value, name);
  if (list.length === 0) throw refusal(name, `${name} must hold at least one message.`);
  return list;
};
