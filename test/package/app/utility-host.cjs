// Stands in for Electron's main process: runs the example's utility process, and prints the events of two questions.

const { EventEmitter, once } = require("node:events");

const events = [];
const port = new EventEmitter();
port.postMessage = (event) => {
  events.push(structuredClone(event));
  setImmediate(() => port.emit(event.type === "done" || event.type === "error" ? "end" : event.type));
};
process.parentPort = port;
require("./inference.cjs");

(async () => {
  port.emit("message", { data: { type: "ask", question: "What is the capital of France?" } });
  await once(port, "end");
  const answered = events.splice(0);
  port.once("text", () => port.emit("message", { data: { type: "stop" } }));
  port.emit("message", { data: { type: "ask", question: "Tell a long story." } });
  await once(port, "end");
  console.log(JSON.stringify({ answered, stopped: events }));
})();
