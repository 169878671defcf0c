import { loadModel } from "mlx-inference";
import { z } from "zod";

const [source = "HuggingFaceTB/SmolLM2-360M-Instruct"] = process.argv.slice(2);
const note = "Maria Okafor, 34, moved to Lisbon on 2021-09-14. She loves her new job there.";

const model = await loadModel(source, { quantize: 8 });
console.log(`> ${note}\n`);

const person = await model.generate(`${note}\n\nGive her name, age, city and the date of the move as JSON.`, {
  schema: z.object({
    name: z.string().max(40),
    age: z.int().min(0).max(120),
    city: z.string().max(40),
    moved: z.iso.date(),
  }),
  temperature: 0,
});
console.log("schema: ", person.object);

const mood = await model.generate(`${note}\n\nIs she happy or unhappy?`, {
  choices: ["happy", "unhappy"],
  temperature: 0,
});
console.log("choices:", mood.text);

const year = await model.generate(`${note}\n\nIn which year did she move?`, { regex: /(19|20)\d\d/, temperature: 0 });
console.log("regex:  ", year.text);

const sum = await model.generate("Write two plus three as an equation.", {
  grammar: `root ::= number (" + " number){1,3} " = " number
            number ::= [0-9]{1,3}`,
  temperature: 0,
});
console.log("grammar:", sum.text);
await model.dispose();
