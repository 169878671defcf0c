// The utility process, which holds the model.

const { loadModel } = require("mlx-inference");

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const send = (event) => process.parentPort.postMessage(event);

let model;
let running;

async function answer(question) {
  if (running) return;
  running = new AbortController();
  const { signal } = running;
  try {
    const onProgress = ({ phase }) => send({ type: "status", message: `Waiting for the model to ${phase}` });
    model ??= await loadModel(MODEL, { quantize: 8, signal, onProgress });
    for await (const event of model.stream(question, { signal, temperature: 0, maxTokens: 500 })) {
      if (event.type === "text") send({ type: "text", text: event.text });
    }
    send({ type: "done" });
  } catch (error) {
    // An Error would lose its code on the way.
    send(signal.aborted ? { type: "done" } : { type: "error", code: error.code, message: error.message });
  } finally {
    running = undefined;
  }
}

process.parentPort.on("message", ({ data }) => (data.type === "ask" ? answer(data.question) : running?.abort()));
