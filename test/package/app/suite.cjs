// A user's tests, for any runner with the globals `test` and `expect`.

const { readFileSync } = require("node:fs");
const { runInNewContext } = require("node:vm");
const { exercise, using, EMBEDDER, LANGUAGE_MODEL, QUESTION, SPEECH } = require("./exercise.cjs");

exports.everything = (library) => {
  test("generates, embeds and transcribes", async () => {
    const { text, object, nearest, transcript } = await exercise(library);
    expect(text).toContain("Paris");
    expect(object).toStrictEqual({ city: expect.any(String) });
    expect(nearest).toContain("kitten");
    expect(transcript).toMatch(/good morning/i);
  });
};

exports.probing = ({ systemInfo }) => {
  test("a first call that is made at once", async () => {
    expect((await systemInfo()).threads).toBeGreaterThan(0);
  });
};

exports.realms = ({ detectSpeech, InferenceError, loadEmbedder, loadModel, Tensor }) => {
  test("errors have their class, from the addon too", async () => {
    await expect(loadModel(__dirname)).rejects.toBeInstanceOf(InferenceError);
    expect(() => Tensor.from([1, 2]).add(Tensor.from([1, 2, 3]))).toThrow(InferenceError);
  });

  test("typed arrays of another realm are taken, and those of this one are given", async () => {
    const tensor = Tensor.from(runInNewContext("new Float32Array([1, 2, 3])"));
    expect(await tensor.add(tensor).data()).toStrictEqual(new Float32Array([2, 4, 6]));
    const silence = runInNewContext("({ samples: new Int16Array(16000), sampleRate: 16000 })");
    expect(await detectSpeech(silence)).toStrictEqual([]);
    const bytes = runInNewContext("new Uint8Array(bytes)", { bytes: readFileSync(SPEECH) });
    expect(await detectSpeech(bytes)).toStrictEqual(await detectSpeech(SPEECH));

    await using(loadEmbedder(EMBEDDER), async (embedder) => {
      expect(await embedder.embed("word")).toBeInstanceOf(Float32Array);
    });
    await using(loadModel(LANGUAGE_MODEL), async (model) => {
      const ids = await model.tokenize(QUESTION);
      expect(ids).toBeInstanceOf(Uint32Array);
      const foreign = runInNewContext("[new Uint32Array(ids), { maxTokens: 3, temperature: 0 }]", { ids });
      const { tokens } = await model.generate(...foreign);
      expect(tokens).toBeInstanceOf(Uint32Array);
      expect(tokens).toStrictEqual((await model.generate(ids, foreign[1])).tokens);
    });
  });
};

exports.forgetful = ({ loadModel }) => {
  test("leaves a model loaded", async () => {
    const model = await loadModel(LANGUAGE_MODEL);
    expect((await model.generate(QUESTION, { maxTokens: 2 })).tokens).toHaveLength(2);
  });
};

exports.abandoning = ({ loadModel }) => {
  test("leaves a reply running", async () => {
    const model = await loadModel(LANGUAGE_MODEL);
    model.generate(QUESTION, { ignoreEos: true });
    expect((await model.generate(QUESTION, { maxTokens: 2 })).tokens).toHaveLength(2);
  });
};
