import { z } from "zod";
import { type Tool, tool } from "../../lib/index.js";
import { call, puppet } from "./puppet.js";

export const CALLS = [
  ...[
    "Let me",
    " look.",
    "\n<tool_call>\n",
    '{"name": "weather", "arguments": {"ci',
    'ty": "Os',
    'lo"}}\n</tool_call>',
  ],
  `\n${call("time", "{}")}`,
];
export const ANSWER = ["Rain", " at noon."];

/** Remarks, calls both tools, and then answers. */
export const caller = () => puppet(CALLS, ANSWER);

export const toolsWith = (weather?: Tool["execute"], time?: Tool["execute"]) => ({
  weather: tool({ description: "Today's weather", parameters: z.object({ city: z.string() }), execute: weather }),
  time: { parameters: { type: "object", properties: {}, additionalProperties: false }, execute: time },
});

export const working = toolsWith(
  () => "rain",
  () => ({ hour: 12 }),
);

/** Call ids are random. */
export const withoutIds = (value: unknown) =>
  JSON.parse(JSON.stringify(value, (key, item) => (key === "id" || key === "toolCallId" ? undefined : item)));
