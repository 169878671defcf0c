import { createRequire } from "node:module";
import { InferenceError, messageOf } from "./errors.js";

/** Loads a dependency that has an addon of its own. `remedy` starts the advice for one that does not load. */
export function loadNativePackage<Exports>(name: string, remedy: string): Exports {
  try {
    // A bundler would follow a plain `require`, and fail on that addon before we could say what to do.
    return createRequire(__filename)(name);
  } catch (cause) {
    const message = `The "${name}" package does not load on ${process.platform}-${process.arch}: ${messageOf(cause)}`;
    const advice = `${remedy}, and keep it out of bundles and archives.`;
    throw new InferenceError("NATIVE_LOAD_FAILED", `${message}\n${advice}`, { cause });
  }
}
