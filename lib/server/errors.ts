import { type ErrorCode, InferenceError } from "../index.js";

/** A failure as the client sees it. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    /** The field at fault. */
    readonly param: string | null = null,
  ) {
    super(message);
  }

  get body() {
    const { status, message, param, code } = this;
    const type = status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message, type, param, code } };
  }

  toResponse(): Response {
    const headers = new Headers();
    if (this.status === 401) headers.set("WWW-Authenticate", "Bearer");
    if (this.status === 429 || this.status === 503) headers.set("Retry-After", "1");
    return Response.json(this.body, { status: this.status, headers });
  }
}

export const refusal = (param: string, message: string) => new ApiError(400, "invalid_value", message, param);

const ANSWERS: Partial<Record<ErrorCode, [status: number, code: string]>> = {
  INVALID_ARGUMENT: [400, "invalid_value"],
  UNSUPPORTED: [400, "unsupported_value"],
  INVALID_MEDIA: [400, "invalid_media"],
  INVALID_SCHEMA: [400, "invalid_schema"],
  CONTEXT_OVERFLOW: [400, "context_length_exceeded"],
  QUEUE_FULL: [429, "queue_full"],
  INVALID_OUTPUT: [500, "invalid_output"],
  NON_FINITE: [500, "non_finite"],
  OUT_OF_MEMORY: [503, "out_of_memory"],
  CLUSTER_FAILED: [503, "cluster_failed"],
  DISPOSED: [503, "disposed"],
};

/** Other failures may name the server's files, so their messages stay here. */
export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  const answer = error instanceof InferenceError && ANSWERS[error.code];
  if (answer) return new ApiError(...answer, error.message);
  return new ApiError(500, "internal_error", "The server failed. Its operator can see why.");
}

/** Puts the library's refusals down to the fields that caused them. */
export function blame(params: Partial<Record<ErrorCode, string>>): (error: unknown) => never {
  return (error) => {
    const param = error instanceof InferenceError && params[error.code];
    if (!param) throw error;
    const { status, code, message } = toApiError(error);
    throw new ApiError(status, code, message, param);
  };
}
