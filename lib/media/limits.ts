/** In one prompt: images, sounds, videos and listed frames. */
export const MAX_FILES = 1_000;
/** In one prompt, of all that is passed in memory. */
export const MAX_PROMPT_BYTES = 1e9;
/** In one prompt, of the pixels and samples that its media become. */
export const MAX_DECODED_BYTES = 2e9;
/** Of one file. A video that is named by a URL is never read whole, and may be larger. */
export const MAX_FILE_BYTES = 250e6;
/** Of one image or frame, as it is stored. A camera's 108 megapixels fit. */
export const MAX_PIXELS = 120e6;
export const MAX_SIDE = 65_535;
/** That are taken from one video. */
export const MAX_FRAMES = 1_024;
/** Of one sound. Gemma 4 is made for no more. */
export const MAX_SECONDS = 30;
/** What a model keeps of decoded media, so that a follow-up need not decode them again. */
export const CACHE_BYTES = 256e6;
