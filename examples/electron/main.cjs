const { join } = require("node:path");
const { app, BrowserWindow, ipcMain, utilityProcess } = require("electron");

const smoke = process.argv.includes("--smoke");

app.whenReady().then(async () => {
  const window = new BrowserWindow({
    show: !smoke,
    webPreferences: { preload: join(__dirname, "preload.cjs"), contextIsolation: true, sandbox: true },
  });
  window.webContents.on("will-navigate", (event) => event.preventDefault());
  window.webContents.setWindowOpenHandler(() => ({ action: "deny" }));
  const show = (event) => window.isDestroyed() || window.webContents.send("event", event);

  let inference;
  function startInference() {
    const child = utilityProcess.fork(join(__dirname, "inference.cjs"));
    child.on("message", show);
    child.on("exit", (code) => {
      inference = undefined;
      show({ type: "error", message: `The model's process ended with code ${code}. Ask again to restart it.` });
    });
    return child;
  }

  // The page chooses the question, and nothing else: no model, path or option.
  ipcMain.on("ask", (_, question) => {
    inference ??= startInference();
    inference.postMessage({ type: "ask", question: String(question) });
  });
  ipcMain.on("stop", () => inference?.postMessage({ type: "stop" }));

  await window.loadFile(join(__dirname, "index.html"));
  if (smoke) app.exit(await require("./smoke.cjs")(window));
});

app.on("window-all-closed", () => app.quit());
