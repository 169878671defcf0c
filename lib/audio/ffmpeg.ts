import { InferenceError } from "../errors.js";
import type { AudioFile } from "./file.js";
import { type Decoded, SAMPLE_RATE } from "./pcm.js";
import { runProgram } from "./program.js";

/** Demuxers that read nothing but their own file. Playlists, concat scripts and image sequences are not among them. */
export const DEMUXERS =
  "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf," +
  "nistsphere,nut,ogg,oma,rm,shn,tta,voc,w64,wav,wtv,wv";
const AU_HEADER_BYTES = 24;

/** The file comes as a descriptor, so ffmpeg sees no name to read a protocol or an extension from. */
function argumentsFor(head: string): string[] {
  // A WAV file's length is checked already, and sox ends GSM with a byte that ffmpeg takes for damage.
  const strict = /^RIFF....WAVE/s.test(head) ? "" : "-xerror";
  // Only MP4 and Matroska have timestamps to trust. `async` fills their gaps with silence, so moving the first frame to
  // zero also fills the time before a late sound track. `first_pts` would do that again whenever the channels change.
  const filter = /^(....ftyp|.E\xdf\xa3)/s.test(head)
    ? `asetpts='if(eq(N,0)*between(T,0.1,60),0,PTS)',aresample=${SAMPLE_RATE}:async=1`
    : `aresample=${SAMPLE_RATE}`;
  // AU is the plainest format that states its channels.
  return `-nostdin -hide_banner -nostats -loglevel level+info ${strict}
    -protocol_whitelist file -format_whitelist ${DEMUXERS} -i file:/dev/fd/3
    -map 0:a:0 -map_metadata -1 -af ${filter} -c:a pcm_f32be -f au pipe:1`.split(/\s+/);
}

/** What ffmpeg says of its input. Tags are printed further indented, so they match none of this. */
class Log {
  seconds: number | undefined;
  /** The duration comes from the bit rate, or from a clock that did not start at zero. */
  guessed = false;
  streams = 0;
  error: string | undefined;
  cutOff = false;

  read(line: string): void {
    const [, level, text = ""] = /^(?:\[[^\]]+ @ \w+\] )*\[(\w+)\] (.*)/.exec(line) ?? [];
    const time = /^ {2}Duration: (\d+):(\d+):([\d.]+)/.exec(text);
    if (time) this.seconds ??= time.slice(1).reduce((seconds, part) => seconds * 60 + Number(part), 0);
    if (/^ {2,4}Stream #0:\d+[^ ]*: (Audio|Video|Subtitle|Data)/.test(text)) this.streams++;
    if (/^Estimating duration|^ {2}Duration: .*, start: [1-9]/.test(text)) this.guessed = true;
    if (level !== "error" && level !== "fatal") return;
    // The picture's decoder complains too, when a capture starts between its key frames.
    if (!/^\[(h264|hevc|mpeg\w*video|NULL) /.test(line)) this.error ??= text.replace("file:/dev/fd/3: ", "").trim();
    if (/partial file|ended prematurely|moov atom not found/.test(text)) this.cutOff = true;
  }
}

function failure(file: AudioFile, known: boolean, { error = "it gave no reason", cutOff }: Log): InferenceError {
  if (/matches no streams/.test(error)) return file.invalid("has no audio track.");
  if (/Decoder .*not found|no decoder found|Unrecognized option/i.test(error)) {
    return new InferenceError(
      "UNSUPPORTED",
      `This ffmpeg cannot decode ${file.name} (${error}). Install a full, recent build.`,
    );
  }
  if (cutOff) return file.cutOff(`ffmpeg says "${error}"`);
  if (known) return file.damaged(`ffmpeg says "${error}"`);
  return file.unrecognised(`ffmpeg says "${error}".`);
}

export async function* decodeWithFfmpeg(
  ffmpeg: string,
  input: number,
  file: AudioFile,
  known: boolean,
  signal: AbortSignal,
): AsyncGenerator<Decoded> {
  const log = new Log();
  const output = runProgram(ffmpeg, argumentsFor(await file.text(0, 12)), {
    signal,
    input,
    onLog: (line) => log.read(line),
  });
  let pending: Buffer = Buffer.alloc(0);
  let channels = 0;
  let seconds = 0;
  try {
    let step = await output.next();
    for (; !step.done; step = await output.next()) {
      pending = Buffer.concat([pending, step.value]);
      if (channels === 0) {
        if (pending.length < AU_HEADER_BYTES || pending.length < pending.readUInt32BE(4)) continue;
        channels = pending.readUInt32BE(20);
        file.checkLayout(pending.readUInt32BE(16), channels);
        pending = pending.subarray(pending.readUInt32BE(4));
      }
      const whole = pending.length - (pending.length % (4 * channels));
      const samples = new Float32Array(new Uint8Array(pending.subarray(0, whole).swap32()).buffer);
      pending = pending.subarray(whole);
      seconds += samples.length / channels / SAMPLE_RATE;
      yield { samples: file.checkSamples(samples), sampleRate: SAMPLE_RATE, channels, totalSeconds: log.seconds };
    }
    if (!step.value || log.cutOff) throw failure(file, known || log.streams > 0, log);
  } finally {
    await output.return(false);
  }
  // Beside the output's own stream there is one, so the stated length is the audio's.
  if (log.streams === 2 && !log.guessed && log.seconds && seconds < 0.99 * log.seconds - 0.5) {
    throw file.cutOff(`it has ${seconds.toFixed(1)} of the ${log.seconds} seconds that it states`);
  }
}
