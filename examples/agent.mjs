// An agent that is written for OpenAI's API, with our server behind it.

import { serve } from "mlx-inference/server";
import OpenAI from "openai";

const [request = "How many hinges are in the warehouse?", source = "ibm-granite/granite-3.1-1b-a400m-instruct"] =
  process.argv.slice(2);

/** @type {Record<string, number>} */
const stock = { bolts: 1240, hinges: 36 };
const item = { type: "string", enum: Object.keys(stock) };

/**
 * @param {string} name
 * @param {string} description
 * @param {Record<string, object>} properties
 * @param {(args: { item: string, amount: number }) => object} run
 * @returns {import("openai/lib/RunnableFunction").RunnableToolFunctionWithParse<{ item: string, amount: number }>}
 */
function tool(name, description, properties, run) {
  const parameters = { type: "object", properties, required: Object.keys(properties) };
  return { type: "function", function: { name, description, parameters, parse: JSON.parse, function: run } };
}

// The server holds each call to its schema, so these need not check their arguments.
const tools = [
  tool("count_stock", "Get how many of an item are in the warehouse", { item }, ({ item }) => ({
    item,
    count: stock[item],
  })),
  tool(
    "order",
    "Buy more of an item",
    { item, amount: { type: "integer", minimum: 1, maximum: 10_000 } },
    ({ item, amount }) => {
      stock[item] += amount;
      return { item, ordered: amount, count: stock[item] };
    },
  ),
];

const server = await serve({ models: { agent: { source, quantize: 8 } }, port: 0 });
try {
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none" });
  console.log(`> ${request}\n`);
  await client.chat.completions
    .runTools({
      model: "agent",
      messages: [{ role: "user", content: request }],
      tools,
      stream: true,
      temperature: 0,
      max_completion_tokens: 200,
    })
    .on("functionToolCall", (call) => console.log(call.name, call.arguments))
    .on("functionToolCallResult", (result) => console.log("gave", result, "\n"))
    .on("content", (text) => process.stdout.write(text))
    .done();
  console.log();
} finally {
  await server.close();
}
