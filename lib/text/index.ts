export { type Codec, loadCodec } from "./codec.js";
export {
  checkMessages,
  checkPrompt,
  type Message,
  type Part,
  type Prompt,
  type PromptOptions,
  promptRules,
} from "./prompt.js";
export { StopMatcher } from "./stop-matcher.js";
