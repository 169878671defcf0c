// One answer to a schema, with and without fill, beside a free answer of as many tokens. Speeds are in tok/s.
import { loadModel } from "mlx-inference";
import { median } from "../median.mjs";

const { source, quantize, threads } = JSON.parse(process.argv[2]);
/** The three take turns, since the cost of the masks is smaller than the drift of most machines. */
const ROUNDS = 5;

const object = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const text = { type: "string" };
const schema = object({
  customer_name: text,
  email_address: text,
  shipping_address: object({ street: text, city: text, postal_code: text }),
  items: { type: "array", items: object({ product_name: text, quantity: { type: "integer" } }), maxItems: 3 },
  payment_method: { enum: ["credit_card", "bank_transfer", "cash_on_delivery"] },
  gift_wrapped: { type: "boolean" },
});
const prompt =
  "Write this order as JSON: Example Bakery (orders@example.com) of 12 Mill Lane, Leeds, LS1 4AB wants 3 baking " +
  "trays and 2 rolling pins. It pays by bank transfer, and needs no gift wrapping.";

const model = await loadModel(source, { quantize, threads, device: "cpu", draft: false });
const ask = (options) => model.generate(prompt, { temperature: 0, maxTokens: 400, ...options });

// This also compiles the grammar and caches the prompt, so what is timed is decoding.
const first = await ask({ schema, fill: false });
if (first.finishReason !== "stop") throw new Error(`The answer was cut short: ${first.text}`);
const tokens = first.tokens.length;
const ways = { free: { maxTokens: tokens, ignoreEos: true }, masked: { schema, fill: false }, filled: { schema } };

const speeds = { free: [], masked: [], filled: [] };
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, options] of Object.entries(ways)) {
    const start = performance.now();
    const reply = await ask(options);
    speeds[name].push((1000 * tokens) / (performance.now() - start));
    if (options.schema && reply.text !== first.text) throw new Error(`The ${name} answer differs: ${reply.text}`);
  }
}
const [free, masked, filled] = Object.values(speeds).map(median);
console.log(JSON.stringify({ value: filled, tokens, free, masked, filled }));
await model.dispose();
