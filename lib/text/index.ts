export { type Codec, loadCodec } from "./codec.js";
export type { Placeholder, TextMessage, TextPrompt } from "./placeholders.js";
export {
  checkMessages,
  checkPrompt,
  type EncodeOptions,
  type Message,
  type OfferedTool,
  type Part,
  type Prompt,
  type PromptOptions,
  promptRules,
  type ToolCall,
} from "./prompt.js";
export { StopMatcher } from "./stop-matcher.js";
