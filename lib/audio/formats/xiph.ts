import type { AudioFile } from "../file.js";
import type { Pcm } from "../pcm.js";

export type Codec = "opus" | "vorbis";
/** Decodes one packet. Opus's gain and its skip at the start are applied. */
export type PacketDecoder = (packet: Uint8Array) => Pcm;

/** One of ogv's builds of libopus and libvorbis. Its callbacks are called at once. */
interface Module {
  audioFormat: { channels: number; rate: number } | null;
  audioBuffer: Float32Array[] | null;
  init(done: () => void): void;
  processHeader(packet: Uint8Array, done: (accepted: number) => void): void;
  processAudio(packet: Uint8Array, done: (accepted: number) => void): void;
}

const NAMES = { opus: "Opus", vorbis: "Vorbis" };
const NO_TAGS = Buffer.from("OpusTags".padEnd(16, "\0"));

function accepts(module: Module, method: "processHeader" | "processAudio", packet: Uint8Array): boolean {
  let accepted = 0;
  try {
    module[method](packet, (result) => {
      accepted = result;
    });
  } catch {
    // A trap, which only a malformed packet causes.
  }
  return accepted > 0;
}

export async function openCodec(file: AudioFile, codec: Codec, headers: Uint8Array[]): Promise<PacketDecoder> {
  const load: (options: { printErr(): void }) => Promise<Module> = require(
    `ogv/dist/ogv-decoder-audio-${codec}-wasm.js`,
  );
  const module = await load({ printErr() {} });
  module.init(() => {});
  // Both modules wait for three headers, though only the first of Opus's matters.
  const three = codec === "opus" ? [...headers.slice(0, 1), NO_TAGS, NO_TAGS] : headers;
  const accepted = three.every((header) => accepts(module, "processHeader", header));
  if (!accepted || !module.audioFormat) throw file.damaged(`its ${NAMES[codec]} header is corrupt`);
  const { rate: sampleRate, channels } = module.audioFormat;
  file.checkLayout(sampleRate, channels);

  return (packet) => {
    module.audioBuffer = [];
    if (packet.length > 0 && !accepts(module, "processAudio", packet)) {
      throw file.damaged(`a packet of its ${NAMES[codec]} audio is corrupt`);
    }
    const samples = new Float32Array((module.audioBuffer[0]?.length ?? 0) * channels);
    module.audioBuffer.forEach((plane, channel) => {
      for (let i = 0; i < plane.length; i++) samples[i * channels + channel] = plane[i] as number;
    });
    return { samples: file.checkSamples(samples), sampleRate, channels };
  };
}
