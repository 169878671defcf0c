import { z } from "zod";
import { type Model, tool } from "../../lib/index.js";

const schema = z.object({ count: z.string().transform(Number) });

/** Compiled by types.test.ts, and never run. */
export async function typed(model: Model): Promise<(number | undefined)[]> {
  const tools = {
    inferred: tool({ parameters: schema, execute: ({ count }) => count.toFixed() }),
    // @ts-expect-error: there is no such argument
    wrong: tool({ parameters: schema, execute: ({ size }) => size }),
    plain: tool({ parameters: { type: "object" }, execute: ({ anything }) => anything }),
    stated: tool<{ n: number }>({ parameters: { type: "object" }, execute: ({ n }) => n.toFixed() }),
  };
  const replies = [await model.generate("", { schema, tools }), await model.chat().send("", { schema })];
  for await (const event of model.stream("", { schema })) if (event.type === "finish") replies.push(event.reply);
  // @ts-expect-error: a JSON Schema gives no type
  (await model.generate("", { schema: { type: "object" } })).object?.count;
  // @ts-expect-error: the output is a number
  replies[0]?.object?.count.length;
  return replies.map(({ object }) => object?.count);
}
