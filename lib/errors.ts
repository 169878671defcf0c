/** Later releases may add codes. */
export type ErrorCode =
  | "INVALID_ARGUMENT"
  | "UNSUPPORTED"
  | "NOT_FOUND"
  | "ACCESS_DENIED"
  | "DOWNLOAD_FAILED"
  | "INVALID_MODEL"
  | "INVALID_MEDIA"
  | "INVALID_SCHEMA"
  | "INVALID_OUTPUT"
  | "CONTEXT_OVERFLOW"
  | "OUT_OF_MEMORY"
  | "QUEUE_FULL"
  | "NON_FINITE"
  | "IO_FAILED"
  | "DISPOSED"
  | "NATIVE_LOAD_FAILED"
  | "CLUSTER_FAILED"
  | "INTERNAL";

/** Every failure of this library. An abort rejects with the signal's reason instead, as `fetch` does. */
export class InferenceError extends Error {
  override readonly name = "InferenceError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return typeof error === "object" && error !== null && "message" in error ? String(error.message) : String(error);
}

export function disposed(what: "model" | "adapter" | "transcriber"): InferenceError {
  return new InferenceError("DISPOSED", `The ${what} has been disposed of. Load it again to use it.`);
}
