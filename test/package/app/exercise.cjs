// Between them, these calls use every file that the package has to find: the addon, three workers, the WebAssembly
// of the MP3 decoder and the weights of the speech detector.

const { join } = require("node:path");

const LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2";
const QUESTION = "What is the capital of France?";
const SPEECH = join(__dirname, "speech.mp3");

async function using(loading, use) {
  const resource = await loading;
  try {
    return await use(resource);
  } finally {
    await resource.dispose();
  }
}

async function answer(model) {
  const schema = { type: "object", properties: { city: { type: "string", maxLength: 20 } }, required: ["city"] };
  const { text } = await model.generate(QUESTION, { temperature: 0, maxTokens: 8 });
  const { object } = await model.generate(QUESTION, { temperature: 0, maxTokens: 60, schema });
  return { text, object };
}

async function nearest(embedder) {
  const texts = ["Interest rates rose again.", "A kitten sleeps on the sofa."];
  const [query, ...vectors] = await embedder.embed(["The cat is napping.", ...texts]);
  const scores = vectors.map((vector) => vector.reduce((sum, value, i) => sum + value * query[i], 0));
  return texts[scores.indexOf(Math.max(...scores))];
}

async function exercise({ loadModel, loadEmbedder, loadTranscriber, detectSpeech }) {
  const transcribe = async (whisper) => (await whisper.transcribe(SPEECH, { vad: true, language: "en" })).text;
  return {
    ...(await using(loadModel(LANGUAGE_MODEL), answer)),
    nearest: await using(loadEmbedder(EMBEDDER), nearest),
    transcript: await using(loadTranscriber("openai/whisper-tiny", { quantize: 8 }), transcribe),
    speechStart: (await detectSpeech(SPEECH))[0].start,
  };
}

module.exports = { exercise, using, LANGUAGE_MODEL, EMBEDDER, QUESTION, SPEECH };
