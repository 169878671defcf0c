// Prints how each kind of first use fails, and how many requests a hub got meanwhile.

const { once } = require("node:events");
const { createServer } = require("node:http");
const library = require("mlx-inference");

(async () => {
  let requests = 0;
  const hub = createServer((_, response) => {
    requests++;
    response.writeHead(404).end();
  });
  await once(hub.listen(0, "127.0.0.1"), "listening");
  process.env.HF_ENDPOINT = `http://127.0.0.1:${hub.address().port}`;

  const loaders = ["loadModel", "loadEmbedder", "loadReranker", "loadTranscriber", "estimate"];
  const uses = [
    ...loaders.map((name) => () => library[name]("example/model")),
    () => library.systemInfo(),
    () => library.detectSpeech({ samples: new Float32Array(1600), sampleRate: 16_000 }),
    async () => library.Tensor.from([1]),
  ];
  const outcomes = new Set();
  for (const use of uses) {
    const failure = (error) => `${error instanceof library.InferenceError && error.code}: ${error.message}`;
    outcomes.add(await use().then(() => "works", failure));
  }
  hub.close();
  console.log(JSON.stringify({ requests, outcomes: [...outcomes] }));
})();
