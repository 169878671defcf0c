import { InferenceError, messageOf } from "../errors.js";
import { loadNativePackage } from "../native-package.js";
import { MAX_PIXELS, MAX_SIDE } from "./limits.js";
import type { Size } from "./resample.js";
import type { Bitmap } from "./worker.js";

/** No other of libvips' many readers ever sees a file. */
const DECODED = /^(\x89PNG\r\n.\n|\xff\xd8\xff|RIFF....WEBP|GIF8[79]a)/s;
const OTHERS = {
  "an AVIF image": /^....ftypavi[fs]/s,
  "a HEIC image": /^....ftyp(hei[cx]|hev[cx]|m[is]f1)/s,
  "a TIFF image or a camera's raw file": /^(II\*\0|MM\0\*)/,
  "a BMP image": /^BM....\0{4}/s,
  "a PDF document": /^%PDF/,
  "an SVG drawing": /^(\xef\xbb\xbf)?\s*(<\?xml.*)?<svg/s,
};
const FORMATS = "PNG, JPEG, WebP or GIF";

export interface Image extends Size {
  decode(): Promise<Bitmap>;
}

function loadSharp(): typeof import("sharp") {
  return loadNativePackage("sharp", "Reinstall it with its optional dependencies");
}

function checkFormat(bytes: Uint8Array): void {
  const head = String.fromCharCode(...bytes.subarray(0, 1024));
  if (DECODED.test(head)) return;
  const other = Object.entries(OTHERS).find(([, signature]) => signature.test(head))?.[0];
  if (other) throw new InferenceError("UNSUPPORTED", `It is ${other}. Convert it to ${FORMATS}.`);
  const fault = head
    ? `does not start like a ${FORMATS} file. Pass a whole file's bytes`
    : "is empty. Check that it was saved";
  throw new InferenceError("INVALID_MEDIA", `The image ${fault}.`);
}

export function checkPixels({ height, width }: Size): void {
  if (height * width <= MAX_PIXELS && Math.max(height, width) <= MAX_SIDE) return;
  const limits = `${MAX_PIXELS / 1e6} million pixels, and ${MAX_SIDE} on a side`;
  throw new InferenceError(
    "INVALID_MEDIA",
    `It has ${width} × ${height} pixels, but the limit is ${limits}. Scale it down.`,
  );
}

function damaged(cause: unknown): never {
  const sign = messageOf(cause).trim().split("\n")[0];
  throw new InferenceError("INVALID_MEDIA", `The image is damaged or cut off (${sign}). Get a whole copy.`, { cause });
}

/** Reads only the header. The size is that of the upright image. */
export async function openImage(bytes: Uint8Array): Promise<Image> {
  checkFormat(bytes);
  // Cameras write files that draw warnings and decode well. Profiles are passed over, as they were in training.
  const file = loadSharp()(bytes, { autoOrient: true, failOn: "error", ignoreIcc: true, limitInputPixels: false });
  const { autoOrient: size, space } = await file.metadata().catch(damaged);
  checkPixels(size);
  return {
    ...size,
    async decode() {
      const converted = space === "cmyk" ? file.pipelineColourspace(space).toColourspace(space) : file;
      const { data, info } = await converted.raw().toUint8Array().catch(damaged);
      const colours = space === "cmyk" ? space : info.channels === 4 ? "rgba" : "rgb";
      return { pixels: data, height: info.height, width: info.width, colours };
    },
  };
}
