export { isWhisper, tokenizerFolderOf } from "./borrowed.js";
export { type CachedModel, listModels } from "./list.js";
export { type Abortable, type HubOptions, hubRules, type LoadProgress, type Source } from "./options.js";
export { removeModel } from "./remove.js";
export { download, resolveModel, resolveSource } from "./resolve.js";
export { pathOf } from "./source.js";
