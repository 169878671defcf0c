import type { CallFormat } from "./call-format.js";
import { gemma4 } from "./formats/gemma4.js";
import { generic } from "./formats/generic.js";
import { glm, glmLines } from "./formats/glm.js";
import { granite } from "./formats/granite.js";
import { harmony } from "./formats/harmony.js";
import { hermes } from "./formats/hermes.js";
import { llama3 } from "./formats/llama3.js";
import { minicpm } from "./formats/minicpm.js";
import { mistral, mistralList } from "./formats/mistral.js";
import { qwenXml } from "./formats/qwen-xml.js";
import type { ReasoningMarkers } from "./reasoning.js";

/** How a model writes tool calls and reasoning. */
export interface Dialect {
  calls: CallFormat;
  /** Undefined for a model that does not think. */
  reasoning: ReasoningMarkers | undefined;
  /** The markers that are control tokens of its tokenizer. */
  controls: readonly string[];
}

/** The first to recognise a template wins. */
const FORMATS = [
  harmony,
  gemma4,
  glmLines,
  glm,
  qwenXml,
  minicpm,
  mistral,
  mistralList,
  granite,
  hermes,
  llama3,
  generic,
];

export function callFormatOf(template: string): CallFormat {
  return FORMATS.find((format) => format.recognises(template)) as CallFormat;
}

export function callFormatNamed(name: string): CallFormat {
  return FORMATS.find((format) => format.name === name) as CallFormat;
}

/** With no tools, it leaves a reply as it is: for text that no chat template led up to. */
export const PLAIN: Dialect = { calls: generic, reasoning: undefined, controls: [] };
