import { pathToFileURL } from "node:url";
import type { Part } from "../index.js";
import { type Flag, UsageError, type Values } from "./command.js";
import { integer, number } from "./flags.js";

const files = (help: string): Flag<URL[]> => ({
  placeholder: "file",
  help: `${help}; may be repeated`,
  parse: (paths) => paths.map((path) => pathToFileURL(path)),
});

export const attachmentFlags = {
  image: files("Show the model this image"),
  video: files("Show it this video, which needs ffmpeg"),
  audio: files("Let it hear this recording"),
  imageTokens: integer("The most tokens for each image or frame"),
  fps: number("Frames to take from each second of a video"),
  maxFrames: integer("The most frames to take from a video"),
};

/** Pictures go before the text and sound after it, as Gemma's makers advise. Undefined if no file is named. */
export function attachments(values: Values<typeof attachmentFlags>): ((text: string) => Part[]) | undefined {
  const { image = [], video = [], audio = [], imageTokens: maxTokens, fps, maxFrames } = values;
  if (maxTokens !== undefined && image.length + video.length === 0) {
    throw new UsageError("--image-tokens needs --image or --video.");
  }
  if ((fps ?? maxFrames) !== undefined && video.length === 0)
    throw new UsageError("--fps and --max-frames need --video.");
  if (image.length + video.length + audio.length === 0) return undefined;
  return (text) => [
    ...image.map((url): Part => ({ type: "image", image: url, maxTokens })),
    ...video.map((url): Part => ({ type: "video", video: url, fps, maxFrames, maxTokens })),
    { type: "text", text },
    ...audio.map((url): Part => ({ type: "audio", audio: url })),
  ];
}
