// The functions of binding/, which trust their arguments.

import type { EncoderSpec, TextsSpec } from "./encoders.js";
import type { BeamSpec, ForwardSpec, GenerationSpec, ScoringSpec, VocabularySpec } from "./generation.js";
import type { Address, Handle } from "./handles.js";
import type { FileHead, LoadSpec, NativeStats, WeightsSpec } from "./loading.js";
import type { AlignmentSpec, DecodingSpec, WindowPrompt } from "./speech.js";
import type { DType, NativeTensor } from "./tensors.js";

export interface Addon {
  connect(receive: (id: number, kind: number, payload: unknown) => void): Handle<"channel">;
  cancel(...address: Address): void;
  keepAlive(channel: Handle<"channel">, alive: boolean): void;
  release(handle: Handle<string>): void;
  /** The engine stops when the calling thread ends the process. */
  adoptMainThread(): void;
  /** Empty, but once after a GPU kernel has failed its check. */
  takeWarning(): string;

  systemInfo(...address: Address): void;
  loadModel(...args: [...Address, LoadSpec]): void;
  disposeModel(...args: [...Address, Handle<"model">]): void;
  /**
   * Writes model.safetensors in `destination`, which exists, with the progress of a load. Gives the JSON text of the
   * config's "quantization".
   */
  convert(...args: [...Address, WeightsSpec, destination: string]): void;
  /** Gives a GenerationEnd. `maxTokens` may be 0. Fails with INVALID_OUTPUT where no token is allowed. */
  generate(...args: [...Address, Handle<"model">, GenerationSpec]): void;
  /** Gives NativeBeam[], best first, and at least one. Its progress is a GenerationProgress that never has a token. */
  searchBeams(...args: [...Address, Handle<"model">, BeamSpec]): void;
  /** Gives a Float64Array: the log-probability of each continuation. */
  score(...args: [...Address, Handle<"model">, ScoringSpec]): void;
  /** Reads adapter_config.json and the weights beside it. Gives { handle: Handle<"adapter">, bytes }. */
  loadAdapter(...args: [...Address, Handle<"model">, folder: string]): void;
  /** Fails the calls that use it with DISPOSED, and frees it. Disposing of the model does so too. */
  disposeAdapter(...args: [...Address, Handle<"model">, Handle<"adapter">]): void;
  openSession(model: Handle<"model">): Handle<"session">;
  /** These two take the session's first `keep` tokens. A fork gives a Handle<"session">. */
  forkSession(...args: [...Address, Handle<"model">, Handle<"session">, keep: number]): void;
  saveSession(...args: [...Address, Handle<"model">, Handle<"session">, keep: number, path: string]): void;
  /** Gives { handle: Handle<"session">, length }. */
  loadSession(...args: [...Address, Handle<"model">, path: string]): void;
  stats(model: Handle<"model">): NativeStats;
  /** Gives a NativeEstimate. The spec's `folder` only names the model in messages. */
  estimate(...args: [...Address, LoadSpec, files: FileHead[]]): void;
  forward(...args: [...Address, Handle<"model">, ForwardSpec]): void;

  /** Waits for the other ranks, which MLX finds in the environment. */
  joinCluster(...args: [...Address, transport: string]): void;
  /** Runs rank 0's steps, and ends when that calls the next. */
  followSteps(...args: [...Address, Handle<"model">, Handle<"stage">]): void;
  letFollowersRest(...args: [...Address, Handle<"stage">]): void;
  /** `halfSteps` is odd during a step. */
  traffic(stage: Handle<"stage">): { halfSteps: number; exchanges: number; exchangedBytes: number };

  /** These three run in turn on a thread of their own. This one gives a Handle<"vocabulary">. */
  openVocabulary(...args: [...Address, VocabularySpec]): void;
  /** Takes XGrammar's structural tag, as JSON, and gives a Handle<"grammar">. Its warnings are INVALID_SCHEMA too. */
  compileGrammar(...args: [...Address, Handle<"vocabulary">, structuralTag: string]): void;
  /** Gives a Handle<"banned text">. No string is empty. */
  banText(...args: [...Address, Handle<"vocabulary">, strings: readonly string[]]): void;

  loadEncoder(...args: [...Address, EncoderSpec]): void;
  disposeEncoder(...args: [...Address, Handle<"encoder">]): void;
  /** Gives a Float32Array of [texts, dimensions]. Calls that overlap take turns, and share batches. */
  encodeTexts(...args: [...Address, Handle<"encoder">, TextsSpec]): void;

  loadWhisper(...args: [...Address, WeightsSpec]): void;
  /** Frees its windows too. */
  disposeWhisper(...args: [...Address, Handle<"whisper">]): void;
  /** Pads 16 kHz samples with silence to `positions`, and gives a Handle<"window">. Windows are encoded in turn. */
  encodeWindow(...args: [...Address, Handle<"whisper">, samples: Float32Array, positions: number]): void;
  /** Gives a Float32Array: how likely each candidate is to follow the prompt, among the candidates. */
  weighTokens(...args: [...Address, Handle<"whisper">, WindowPrompt & { candidates: Uint32Array }]): void;
  /** Gives Decoded. Calls that overlap run as one batch. */
  decodeWindow(...args: [...Address, Handle<"whisper">, DecodingSpec]): void;
  /** Gives an Alignment. */
  alignWindow(...args: [...Address, Handle<"whisper">, AlignmentSpec]): void;
  /** The state of Silero VAD for one recording. */
  openDetector(weightsPath: string): Handle<"detector">;
  /** Takes the next whole chunks of 512 samples, at most 30 s, and gives a Float32Array: each one's chance of speech. */
  detect(...args: [...Address, Handle<"detector">, samples: Float32Array]): void;

  /** `bytes` holds float32 for any float type. */
  tensorFrom(shape: number[], dtype: DType, bytes: Uint8Array): NativeTensor;
  tensorApply(name: string, inputs: Handle<"tensor">[], settings: number[][], dtype: DType | ""): NativeTensor[];
  readTensor(...args: [...Address, Handle<"tensor">]): void;
  copyValues(values: Handle<"values">, byteOffset: number, target: Uint8Array): void;
  loadTensors(...args: [...Address, path: string]): void;
  saveTensors(...args: [...Address, path: string, tensors: { name: string; handle: Handle<"tensor"> }[]]): void;
}
