export { type Dialect, PLAIN } from "./dialect.js";
export { type Piece, ReplyParser } from "./parser.js";
export { replyFormat } from "./reply-format.js";
export type { Opening, ReplyShape } from "./shape.js";
