export type { ModelKind, ModelSource, ServedModel } from "./models.js";
export type { ServeOptions } from "./options.js";
export { type Server, serve } from "./serve.js";
