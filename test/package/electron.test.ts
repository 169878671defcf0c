import { cpSync, readFileSync, renameSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";
import { HOST } from "./app.js";
import {
  appWithout,
  EXERCISED,
  filesIn,
  installed,
  newFolder,
  PACKAGE,
  refusal,
  report,
  succeed,
  tool,
} from "./support.js";

const EXAMPLE = join(ROOT, "examples/electron");
const { asarUnpack } = JSON.parse(readFileSync(join(EXAMPLE, "electron-builder.json"), "utf8"));

/**
 * Packs the app with @electron/asar. Node cannot read an archive, so a folder of the same name then plays Electron's
 * view of it, in which whatever only native code reads is empty. Returns that folder.
 */
async function packageApp(unpack: string | undefined) {
  const app = appWithout(new RegExp(`prebuilds/(?!${HOST}/)|tokenizers\\.(?!${HOST}).*\\.node$`));
  cpSync(join(EXAMPLE, "inference.cjs"), join(app, "inference.cjs"));
  const resources = newFolder();
  const [archive, view] = [join(resources, "app.asar"), join(newFolder(), "view")];
  await succeed([tool("asar"), "pack", app, archive, ...(unpack ? ["--unpack", unpack] : [])]);
  await succeed([tool("asar"), "extract", archive, view]);
  rmSync(archive);
  renameSync(view, archive);
  for (const path of filesIn(archive).filter((path) => /mlx-inference\/(prebuilds|assets)\//.test(path))) {
    truncateSync(join(archive, path));
  }
  return archive;
}

test("with the example's settings, native code and workers open only unpacked files", async () => {
  const archive = await packageApp(asarUnpack[0]);
  for (const worker of ["text", "audio", "retrieval"])
    truncateSync(join(archive, PACKAGE, "dist", worker, "worker.js"));
  expect(await report(["node", "main.cjs"], archive)).toEqual(EXERCISED);

  const { answered, stopped } = await report(["node", "utility-host.cjs"], archive);
  const texts = answered.flatMap(({ text }: { text?: string }) => text ?? []);
  expect(texts.length).toBeGreaterThan(1);
  expect(texts.join("")).toContain("Paris");
  expect([answered.at(-1), stopped.at(-1)]).toEqual([{ type: "done" }, { type: "done" }]);
  expect(stopped.length).toBeLessThan(30);
});

test("with only the packages that hold an addon unpacked, as electron-builder does unasked", async () => {
  const archive = await packageApp("**/node_modules/{mlx-inference,tokenizers}/**");
  expect(await report(["node", "main.cjs"], archive)).toEqual(EXERCISED);
});

test.each([
  ["nothing", undefined, /mlx-inference[\w.]*\.node/],
  ["only addons", "*.node", /mlx\/lib\/lib[\w.]+/],
])("with %s unpacked, the error names the file and the setting", async (_, unpack, file) => {
  const message = new RegExp(`app\\.asar/.*${file.source} is inside an asar archive.*mlx-inference/\\*\\*.*asarUnpack`);
  expect(await report(["node", "first-use.cjs"], await packageApp(unpack))).toEqual(refusal(message));
});

test("no addon can make a buffer outside V8's memory", () => {
  const addons = filesIn(installed).filter((path) => path.endsWith(".node"));
  const imports = (path: string) =>
    ["napi_create_arraybuffer", "napi_create_external_arraybuffer", "napi_create_external_buffer"].filter((name) =>
      readFileSync(join(installed, path)).includes(name),
    );
  expect(new Set(addons.flatMap(imports))).toEqual(new Set(["napi_create_arraybuffer"]));
});
