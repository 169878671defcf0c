import { loadModel, tool } from "mlx-inference";
import { z } from "zod";

const [source = "ibm-granite/granite-3.1-1b-a400m-instruct"] = process.argv.slice(2);
const model = await loadModel(source, { quantize: 8 });

const stock = new Map([
  ["bolts", 1240],
  ["hinges", 36],
]);
const tools = {
  count_stock: tool({
    description: "Get how many of an item are in the warehouse",
    parameters: z.object({ item: z.enum([...stock.keys()]) }),
    execute: ({ item }) => ({ item, count: stock.get(item) }),
  }),
};

const question = "How many hinges are in the warehouse?";
console.log(`> ${question}\n`);
for await (const event of model.stream(question, { tools, temperature: 0, maxTokens: 200 })) {
  if (event.type === "tool-call") console.log(event.call.name, event.call.arguments);
  if (event.type === "tool-result") console.log("gave", event.result, "\n");
  if (event.type === "text") process.stdout.write(event.text);
}
console.log();
await model.dispose();
