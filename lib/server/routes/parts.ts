import { type Check, listOf, oneOf, record, satisfying, string } from "../../checks.js";
import type { Message, Part } from "../../index.js";
import { ApiError } from "../errors.js";
import { fields, idle } from "../fields.js";

const MAX_PARTS = 10_000;
/** What `detail: "low"` allows: 512 × 512 pixels for Qwen, and no model here needs more. */
const LOW_DETAIL_TOKENS = 256;

const dataUrl = satisfying<`data:${string}`>(
  "a data: URL in base64, since this server fetches nothing and opens no file",
  (value) => typeof value === "string" && /^data:.{0,990}?;base64,/.test(value),
);

const common = { type: idle, cache_control: idle, prompt_cache_breakpoint: idle };
const text = fields({ ...common, text: string }, "text");
const refusal = fields({ type: idle, refusal: string }, "refusal");
const image = fields(
  { ...common, image_url: fields({ url: dataUrl, detail: oneOf("auto", "low", "high") }, "url") },
  "image_url",
);
// The format is told by the content.
const audio = fields({ ...common, input_audio: fields({ data: string, format: idle }, "data") }, "input_audio");
const video = fields({ ...common, video_url: fields({ url: dataUrl }, "url") }, "video_url");

const PARTS: Record<string, Check<Part>> = {
  text: (value, name) => ({ type: "text", text: text(value, name).text }),
  refusal: (value, name) => ({ type: "text", text: refusal(value, name).refusal }),
  image_url(value, name) {
    const { url, detail } = image(value, name).image_url;
    return { type: "image", image: url, maxTokens: detail === "low" ? LOW_DETAIL_TOKENS : undefined };
  },
  input_audio: (value, name) => ({ type: "audio", audio: `data:;base64,${audio(value, name).input_audio.data}` }),
  video_url: (value, name) => ({ type: "video", video: video(value, name).video_url.url }),
};

const part: Check<Part> = (value, name) => {
  const type = string(record(value, name).type, `${name}.type`);
  if (Object.hasOwn(PARTS, type)) return (PARTS[type] as Check<Part>)(value, name);
  const message = `${name} is of type "${type.slice(0, 100)}", but the types are: ${Object.keys(PARTS).join(", ")}.`;
  throw new ApiError(400, "unsupported_value", `${message} Leave it out.`, `${name}.type`);
};

export const content: Check<Message["content"]> = (value, name) => {
  if (!Array.isArray(value)) return string(value, name);
  const parts = listOf(part, MAX_PARTS)(value, name);
  return parts.every((one) => one.type === "text") ? parts.map((one) => one.text).join("") : parts;
};
