const { contextBridge, ipcRenderer } = require("electron");

contextBridge.exposeInMainWorld("model", {
  ask: (question) => ipcRenderer.send("ask", question),
  stop: () => ipcRenderer.send("stop"),
  onEvent: (listener) => void ipcRenderer.on("event", (_, event) => listener(event)),
});
