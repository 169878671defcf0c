import { type CallFormat, jsonHead } from "../call-format.js";

const TAG = "<|python_tag|>";

/** A call is mostly bare JSON. It opens only once a tool is named, so that other JSON with a "name" stays text. */
export const llama3: CallFormat = {
  name: "llama3",
  recognises: (template) => template.includes("<|start_header_id|>") && template.includes('"parameters": '),
  markers: [TAG],
  triggers: [TAG],
  first: (name) => [jsonHead(name, "parameters"), TAG + jsonHead(name, "parameters")],
  syntax: { kind: "json" },
  tail: "}",
  close: "",
};
