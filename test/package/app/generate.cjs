const { loadModel, systemInfo } = require("mlx-inference");
const { LANGUAGE_MODEL } = require("./exercise.cjs");

(async () => {
  const model = await loadModel(LANGUAGE_MODEL, { quantize: 8 });
  const { text } = await model.generate("Once upon a time, there was a", { raw: true, temperature: 0, maxTokens: 6 });
  const { kernels } = await systemInfo();
  const libraries = process.report.getReport().sharedObjects;
  console.log(JSON.stringify({ arch: process.arch, kernels, text, libraries }));
})();
