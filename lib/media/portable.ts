import { types } from "node:util";
import type { Media, Samples } from "../audio/input.js";
import type { Message, Part } from "../text/index.js";
import { bytesOf, naming } from "./files.js";

const [PCM, FLOAT] = [1, 3];

function wavOf({ samples, sampleRate, channels = 1 }: Samples): Uint8Array {
  const frame = channels * samples.BYTES_PER_ELEMENT;
  const header = Buffer.from("RIFF....WAVEfmt ....................data....");
  header.writeUInt32LE(header.length - 8 + samples.byteLength, 4);
  header.writeUInt32LE(16, 16);
  header.writeUInt16LE(types.isInt16Array(samples) ? PCM : FLOAT, 20);
  header.writeUInt16LE(channels, 22);
  header.writeUInt32LE(sampleRate, 24);
  header.writeUInt32LE(sampleRate * frame, 28);
  header.writeUInt16LE(frame, 32);
  header.writeUInt16LE(8 * samples.BYTES_PER_ELEMENT, 34);
  header.writeUInt32LE(samples.byteLength, 40);
  return Buffer.concat([header, new Uint8Array(samples.buffer, samples.byteOffset, samples.byteLength)]);
}

async function dataUrlOf(media: Media | Samples, name: string, signal: AbortSignal): Promise<Media> {
  if (typeof media === "string") return media;
  const { buffer, byteOffset, length } = await naming(name, media, () =>
    bytesOf("samples" in media ? wavOf(media) : media, signal),
  );
  return `data:application/octet-stream;base64,${Buffer.from(buffer, byteOffset, length).toString("base64")}`;
}

async function portablePart(part: Part, name: string, signal: AbortSignal): Promise<Part> {
  if (part.type === "image") return { ...part, image: await dataUrlOf(part.image, name, signal) };
  if (part.type === "audio") return { ...part, audio: await dataUrlOf(part.audio, name, signal) };
  if (part.type === "text" || part.video instanceof URL) return part;
  if (!Array.isArray(part.video)) return { ...part, video: await dataUrlOf(part.video as Media, name, signal) };
  const video: Media[] = [];
  for (const [i, frame] of part.video.entries()) video.push(await dataUrlOf(frame, `${name}.video[${i}]`, signal));
  return { ...part, video };
}

/** Checked messages with their media as data: URLs, which survive JSON and a change of the file. Video files stay. */
export async function portable(messages: readonly Message[], signal: AbortSignal): Promise<Message[]> {
  const copies: Message[] = [];
  for (const message of messages) {
    const parts: Part[] = [];
    for (const [i, part] of Array.isArray(message.content) ? message.content.entries() : []) {
      parts.push(await portablePart(part, `content[${i}]`, signal));
    }
    copies.push(parts.length > 0 ? { ...message, content: parts } : message);
  }
  return copies;
}
