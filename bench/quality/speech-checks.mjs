// Checks as in checks.mjs, whose model is a transcriber. All decode greedily, with the language given.
import { fasterWhisper } from "../measure/transcribers.mjs";
import { median } from "../median.mjs";
import { python, pythonWithInput } from "../setup/python.mjs";
import { recordings } from "../setup/recordings.mjs";
import { whisperSnapshot } from "../setup/whisper.mjs";
import { benchFile, cachedValue } from "../setup/workspace.mjs";

const ERROR_ALLOWANCE = 0.005;
const TIME_TOLERANCE = 0.1;
const LEAST_SHARE_ON_TIME = 0.95;

const percent = (share) => `${(100 * share).toFixed(2)}%`;

function compare(what, expected, actual) {
  return JSON.parse(pythonWithInput(JSON.stringify({ expected, actual }), benchFile("quality/compare_words.py"), what));
}

function errorRate(set, texts) {
  const truths = recordings(set).map(({ truth }) => truth);
  return compare("errors", truths, texts);
}

async function transcribeAll(model, set, options) {
  const transcripts = [];
  for (const { path } of recordings(set))
    transcripts.push(await model.transcribe(path, { language: "en", ...options }));
  return transcripts;
}

/** With VAD we pack a long recording's speech into independent windows, as faster-whisper's batched pipeline does. */
function errors(size, set, threads) {
  const cases = [false, true].map((vad) => {
    const texts = cachedValue(`quality/whisper-${size}-${set}-${vad ? "vad" : "plain"}`, () => {
      return fasterWhisper({ size, set, beams: 1, vad }, threads, vad && set === "ten minutes").run().texts;
    });
    return { vad, peer: errorRate(set, texts) };
  });
  return async (model) => {
    const findings = [];
    for (const { vad, peer } of cases) {
      const texts = (await transcribeAll(model, set, { vad })).map(({ text }) => text);
      const ours = errorRate(set, texts);
      const limit = `${percent(peer)} + ${100 * ERROR_ALLOWANCE}`;
      const measure = `word error rate, VAD ${vad ? "on" : "off"}`;
      findings.push({ measure, ours: percent(ours), limit, met: ours <= peer + ERROR_ALLOWANCE });
    }
    return findings;
  };
}

function wordTimes(size, set) {
  const expected = cachedValue(`quality/whisper-${size}-${set}-words`, () => {
    const paths = recordings(set).map(({ path }) => path);
    return JSON.parse(python(benchFile("quality/openai_words.py"), whisperSnapshot(size), ...paths));
  });
  return async (model) => {
    const transcripts = await transcribeAll(model, set, { vad: false, words: true });
    const actual = transcripts.map(({ segments }) => segments.flatMap(({ words }) => words));
    const gaps = compare("times", expected, actual);
    const share = gaps.filter((gap) => gap <= TIME_TOLERANCE).length / gaps.length;
    const onTime = { ours: percent(share), limit: percent(LEAST_SHARE_ON_TIME), met: share >= LEAST_SHARE_ON_TIME };
    return [
      { measure: "words in common", ours: `${gaps.length / 2} of ${expected.flat().length}` },
      { measure: `starts and ends within ${TIME_TOLERANCE} s`, ...onTime },
      { measure: "median and worst gap", ours: `${median(gaps).toFixed(2)} s, ${Math.max(...gaps).toFixed(2)} s` },
    ];
  };
}

/** The two windows take turns on each recording, so that a drift in the machine's speed falls on both. */
function fittedWindow(_size, set) {
  const paths = recordings(set).map(({ path }) => path);
  return async (model) => {
    const [full, fitted] = [false, true].map((fitWindow) => ({ fitWindow, texts: [], milliseconds: 0 }));
    for (const path of paths) {
      for (const side of [full, fitted]) {
        const start = performance.now();
        side.texts.push((await model.transcribe(path, { language: "en", fitWindow: side.fitWindow })).text);
        side.milliseconds += performance.now() - start;
      }
    }
    const rates = [full, fitted].map(({ texts }) => percent(errorRate(set, texts)));
    return [
      { measure: "word error rate, full and fitted", ours: rates.join(", ") },
      { measure: "gain in speed", ours: `${(full.milliseconds / fitted.milliseconds).toFixed(2)}×` },
    ];
  };
}

function check(size, quantize, set, label, makeJudge) {
  return {
    name: `Whisper ${size} ${quantize ? `${quantize}-bit` : "as stored"}, ${set}, ${label}`,
    loader: "loadTranscriber",
    prepare: ({ threads }) => ({ source: whisperSnapshot(size), quantize, judge: makeJudge(size, set, threads) }),
  };
}

export const SPEECH_CHECKS = [
  ...["clips", "ten minutes"].flatMap((set) => [
    check("base", 8, set, "errors against faster-whisper", errors),
    check("base", undefined, set, "errors against faster-whisper", errors),
    check("base", 8, set, "word times against openai-whisper", wordTimes),
  ]),
  check("base", 8, "clips", "fitWindow", fittedWindow),
  check("small", 8, "ten minutes", "errors against faster-whisper", errors),
];
