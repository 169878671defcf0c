import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export interface Places {
  scratch: string;
  tarball: string;
  /** The programs of app/, with the tarball installed. */
  app: string;
  /** A PATH with only node and npm. */
  bin: string;
  speech: string;
}

declare module "vitest" {
  interface ProvidedContext {
    places: Places;
  }
}

export const HOST = `${process.platform}-${process.arch}`;
export const SENTENCE = "Good morning. This is a test.";
export const NPM_INSTALL = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"];

/** A user's project, with nothing installed. */
export function createApp(folder: string, speech: string): string {
  cpSync(join(__dirname, "app"), folder, { recursive: true });
  cpSync(speech, join(folder, "speech.mp3"));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name: "app", version: "1.0.0", private: true }));
  return folder;
}
