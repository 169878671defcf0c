import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { executeScript } from "./command.mjs";
import { select } from "./flags.mjs";
import { markdownTable, megabytes } from "./markdown.mjs";
import { snapshot } from "./setup/models.mjs";
import { python } from "./setup/python.mjs";
import { recordings } from "./setup/recordings.mjs";
import { whisperSnapshot } from "./setup/whisper.mjs";
import { artifact, benchFile } from "./setup/workspace.mjs";

const USAGE = `Measures how time and memory grow from a usual job to one of about ten times the size, and what is left of
the speed when another process takes a core. It runs each once on the CPU, and prints Markdown.

  --only TEXT    Only the rows whose name contains this, such as "prompt", "requests", "audio", "vocabulary" or "core"

It shares its folder and its environment variables with run.mjs.`;

const WAV_HEADER = 44;
const threads = availableParallelism();

const shallow = (words) =>
  artifact(`models/shallow-${words}`, (path) => python(benchFile("setup/random_shallow.py"), words, path));

/** The ten-minute recording, over and over. */
function recordingOf(minutes) {
  return artifact(`speech/${minutes}-minutes.wav`, (path) => {
    const once = readFileSync(recordings("ten minutes")[0].path);
    const file = Buffer.concat([once, ...Array(minutes / 10 - 1).fill(once.subarray(WAV_HEADER))]);
    file.writeUInt32LE(file.length - 8, 4);
    file.writeUInt32LE(file.length - WAV_HEADER, WAV_HEADER - 4);
    writeFileSync(path, file);
  });
}

function generate(tokens, job) {
  const { value, peakBytes } = executeScript(benchFile("measure/ours.mjs"), { quantize: 4, threads, ...job });
  return { seconds: tokens / value, peakBytes };
}

function transcribe(minutes) {
  const [model, warmUp] = [whisperSnapshot("tiny"), recordings("11 s")[0].path];
  const job = { model, threads, warmUp, paths: [recordingOf(minutes)], beams: 1, vad: true };
  const { value, peakBytes } = executeScript(benchFile("measure/ours-speech.mjs"), job);
  return { seconds: value, peakBytes };
}

const prefill = (source, promptTokens) => generate(promptTokens, { work: "prefill", source, promptTokens });
const decode = (job) => generate(128, { promptTokens: 64, decodeTokens: 128, ...job });

function beside(busyProcesses, measure) {
  const others = Array.from({ length: busyProcesses }, () => spawn(process.execPath, ["-e", "for (;;);"]));
  try {
    return measure();
  } finally {
    for (const other of others) other.kill();
  }
}

const ROWS = [
  { name: "Tokens in a prompt", sizes: [3200, 32_000], measure: (tokens) => prefill(shallow(25_000), tokens) },
  {
    name: "Requests at once",
    sizes: [8, 64],
    measure: (requests) =>
      generate(128 * requests, {
        work: "batch",
        source: snapshot("135M"),
        requests,
        promptTokens: 64,
        decodeTokens: 128,
      }),
  },
  { name: "Minutes of audio", sizes: [20, 180], measure: transcribe },
  {
    name: "Words in the vocabulary",
    sizes: [25_000, 250_000],
    measure: (words) => decode({ work: "sample", source: shallow(words) }),
  },
  {
    name: "Cores taken during a prompt",
    sizes: [0, 1],
    measure: (taken) => beside(taken, () => prefill(snapshot("360M"), 512)),
  },
  {
    name: "Cores taken during a reply",
    sizes: [0, 1],
    measure: (taken) => beside(taken, () => decode({ work: "decode", source: snapshot("360M") })),
  },
];

function tableRow({ name, sizes, measure }) {
  console.error(name);
  const [usual, large] = sizes.map(measure);
  return {
    "What grows": name,
    "From, to": sizes.join(", "),
    Time: `${usual.seconds.toFixed(2)} s, ${large.seconds.toFixed(2)} s`,
    Ratio: `${(large.seconds / usual.seconds).toFixed(1)}×`,
    "Peak memory": `${megabytes(usual.peakBytes)}, ${megabytes(large.peakBytes)}`,
  };
}

const { values } = parseArgs({ options: { only: { type: "string", default: "" }, help: { type: "boolean" } } });
if (values.help) console.log(USAGE);
else console.log(`${cpus()[0].model}, ${threads} threads.\n${markdownTable(select(ROWS, values.only).map(tableRow))}`);
