// `size` is "base" or "small" throughout.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { hubSnapshot } from "./models.mjs";
import { python } from "./python.mjs";
import { artifact, benchFile, fixedFolder } from "./workspace.mjs";

export const WHISPER_CPP_VERSION = "1.8.3";

export const fasterWhisperVersion = () => python("-c", "import faster_whisper; print(faster_whisper.__version__)");

export const whisperSnapshot = (size) => hubSnapshot(`openai/whisper-${size}`);

export function fasterWhisperModel(size) {
  return artifact(`models/whisper-${size}-ct2-int8`, (folder) => {
    const settings = ["--quantization", "int8", "--copy_files", "tokenizer.json", "preprocessor_config.json"];
    python(
      "-m",
      "ctranslate2.converters.transformers",
      "--model",
      whisperSnapshot(size),
      "--output_dir",
      folder,
      ...settings,
    );
  });
}

/** The path of one of whisper.cpp's programs, as conda-forge builds it. */
export function whisperCppTool(name) {
  const prefix = fixedFolder("whisper.cpp", (folder) => {
    rmSync(folder, { recursive: true }); // micromamba wants to make it.
    execute("micromamba", ["create", "-y", "-p", folder, "-c", "conda-forge", `whisper.cpp=${WHISPER_CPP_VERSION}`]);
  });
  return join(prefix, "bin", name);
}

export function whisperCppModel(size) {
  return artifact(`models/whisper-${size}-q8_0.bin`, (path) => {
    const source = `${path}.f16`;
    python(benchFile("setup/whisper_ggml.py"), whisperSnapshot(size), source);
    execute(whisperCppTool("whisper-quantize"), [source, path, "q8_0"]);
    rmSync(source);
  });
}
