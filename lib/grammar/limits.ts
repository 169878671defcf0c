import { InferenceError } from "../errors.js";

/** Of a schema as JSON, of a grammar, and of all the choices together. */
export const MAX_SOURCE_CHARACTERS = 1_000_000;
export const MAX_NESTING = 128;
export const MAX_REGEX_CHARACTERS = 20_000;
export const MAX_CHOICES = 10_000;

export function refusal(message: string): InferenceError {
  return new InferenceError("INVALID_SCHEMA", message);
}
