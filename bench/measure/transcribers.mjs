// The contenders of a speech row. A sample's `value` is in seconds, and it also has the `texts` that were heard.
import { executeScript } from "../command.mjs";
import { python } from "../setup/python.mjs";
import { recordings } from "../setup/recordings.mjs";
import { fasterWhisperModel, whisperCppModel, whisperCppTool, whisperSnapshot } from "../setup/whisper.mjs";
import { benchFile } from "../setup/workspace.mjs";

/** A run that drops speech would look fast. */
const LEAST_SHARE_OF_WORDS = 0.8;

const countWords = (texts) => texts.join(" ").trim().split(/\s+/).length;

function job({ set, beams, vad }, model, threads) {
  const paths = recordings(set).map(({ path }) => path);
  return { model, threads, warmUp: recordings("11 s")[0].path, paths, beams, vad };
}

function contender(name, { set }, measure) {
  const spoken = countWords(recordings(set).map(({ truth }) => truth));
  function run() {
    const sample = measure();
    const heard = countWords(sample.texts);
    if (heard < LEAST_SHARE_OF_WORDS * spoken) throw new Error(`${name} gave ${heard} words of ${spoken}.`);
    return sample;
  }
  return { name, run };
}

export function ours(row, threads) {
  const work = job(row, whisperSnapshot(row.size), threads);
  return contender("ours", row, () => executeScript(benchFile("measure/ours-speech.mjs"), work));
}

export function fasterWhisper(row, threads, batched) {
  const work = JSON.stringify({ ...job(row, fasterWhisperModel(row.size), threads), batched });
  const name = batched ? "faster-whisper, batched" : "faster-whisper";
  return contender(name, row, () => JSON.parse(python(benchFile("measure/run_faster_whisper.py"), work)));
}

function whisperCpp(row, threads, flashAttention) {
  const { model, warmUp, paths, beams } = job(row, whisperCppModel(row.size), threads);
  const settings = ["-m", model, "-t", threads, "-l", "en", "-bs", beams, "-ng", flashAttention ? "-fa" : "-nfa"];
  const command = [
    benchFile("measure/run_whisper_cpp.py"),
    whisperCppTool("whisper-cli"),
    ...settings,
    warmUp,
    ...paths,
  ];
  const name = `whisper.cpp, flash attention ${flashAttention ? "on" : "off"}`;
  return contender(name, row, () => JSON.parse(python(...command)));
}

/** Each peer, once for each of its settings that may be the fastest. */
export function peers(row, threads) {
  if (row.vad) return [false, true].map((batched) => fasterWhisper(row, threads, batched));
  return [fasterWhisper(row, threads, false), ...[true, false].map((flash) => whisperCpp(row, threads, flash))];
}
