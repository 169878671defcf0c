import { InferenceError } from "../errors.js";

export function damaged(path: string, fault: string): InferenceError {
  return new InferenceError("INVALID_MODEL", `${path} is damaged: ${fault}. Download or convert the model again.`);
}

export function lacking(path: string, feature: string, wayOut = "Use another model."): InferenceError {
  return new InferenceError("UNSUPPORTED", `${path} has ${feature}, which is not supported. ${wayOut}`);
}

/** A name from a file, short enough for a message. */
export const quoted = (name: string) => JSON.stringify(name.slice(0, 100));
