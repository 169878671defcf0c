// With --smoke, the app asks one question through its page, and exits with 0 if the answer is right.

const assert = require("node:assert/strict");

const ASK = `new Promise((resolve) => {
  window.model.onEvent(({ type }) => (type === "done" || type === "error") && resolve(document.body.textContent));
  document.getElementById("ask").click();
})`;

module.exports = async function smoke(window) {
  try {
    assert.match(await window.webContents.executeJavaScript(ASK), /Paris/);
    // These return typed arrays, which Electron refuses if their memory is not V8's, and they read other files.
    const { detectSpeech, loadEmbedder } = require("mlx-inference");
    const embedder = await loadEmbedder("sentence-transformers/all-MiniLM-L6-v2");
    assert.equal((await embedder.embed("word")).length, 384);
    assert.deepEqual(await detectSpeech({ samples: new Float32Array(48_000), sampleRate: 48_000 }), []);
    console.log("The smoke test passed.");
    return 0;
  } catch (error) {
    console.error(error);
    return 1;
  }
};
