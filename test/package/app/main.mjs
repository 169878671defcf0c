import * as library from "mlx-inference";
import { exercise } from "./exercise.cjs";

console.log(JSON.stringify(await exercise(library)));
