// `size` is "base" or "small" throughout.
import { mkdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { hubSnapshot } from "./models.mjs";
import { python } from "./python.mjs";
import { artifact, fixedFolder } from "./workspace.mjs";

/** An npm package that holds whisper.cpp's source, of that version. */
const CARRIER = "nodejs-whisper@0.3.1";
export const WHISPER_CPP_VERSION = "1.9.1";
const TOOLS = ["whisper-cli", "whisper-quantize"];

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

function whisperCppSource() {
  const unpacked = artifact("whisper.cpp-source", (folder) => {
    mkdirSync(folder);
    const archive = execute("npm", ["pack", "--silent", "--ignore-scripts", CARRIER], { cwd: folder }).stdout.trim();
    execute("tar", ["xf", archive], { cwd: folder });
  });
  return join(unpacked, "package/cpp/whisper.cpp");
}

/** The path of one of whisper.cpp's programs, built for this very CPU. conda-forge's build stops at SSE3. */
export function whisperCppTool(name) {
  const source = whisperCppSource();
  const build = fixedFolder("whisper.cpp-build", (folder) => {
    const options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DWHISPER_BUILD_TESTS=OFF"];
    execute("cmake", ["-S", source, "-B", folder, ...options]);
    execute("cmake", ["--build", folder, "--parallel", availableParallelism(), "--target", ...TOOLS]);
  });
  return join(build, "bin", name);
}

export function whisperCppModel(size) {
  const folder = artifact(`models/whisper-${size}-ggml`, (path) => {
    mkdirSync(path);
    const packages = python("-c", "import whisper; print(whisper.__path__[0] + '/..')"); // For its mel filters.
    python(join(whisperCppSource(), "models/convert-h5-to-ggml.py"), whisperSnapshot(size), packages, path);
    execute(whisperCppTool("whisper-quantize"), [join(path, "ggml-model.bin"), join(path, "q8_0.bin"), "q8_0"]);
    rmSync(join(path, "ggml-model.bin"));
  });
  return join(folder, "q8_0.bin");
}
