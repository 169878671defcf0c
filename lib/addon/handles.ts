declare const kind: unique symbol;
/** A native object. It lives until `release` or the collector, and for as long as native work needs it. */
export type Handle<Kind extends string> = { readonly [kind]: Kind };

/** What a job that reports through the channel takes first. */
export type Address = [channel: Handle<"channel">, id: number];
