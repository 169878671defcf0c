interface MediaRun {
  /** It fills these positions of the prompt. If the encoder gives another `length`, that is INVALID_ARGUMENT. */
  start: number;
  length: number;
  /** At least 16 bytes of a hash. Items of one model with the same key, kind and size must have the same values. */
  key: Uint8Array;
}

/** One tile, one image, or the frames that the encoder takes at once, at their final size. */
export interface PictureItem extends MediaRun {
  kind: "picture";
  /** RGB, as [frames, height, width, 3]. */
  pixels: Uint8Array;
  /** 1, or for Qwen its "temporal_patch_size". A lone frame is repeated natively. */
  frames: number;
  height: number;
  width: number;
  /** The encoder reads `(pixel - mean[channel]) / std[channel]`, so both are in the pixels' units, of 0 to 255. */
  mean: readonly number[];
  std: readonly number[];
}

/** The log-mel has Gemma4AudioFeatureExtractor's default settings, and as many bins as the encoder reads. */
export interface SoundItem extends MediaRun {
  kind: "sound";
  /** 16 kHz mono, unpadded: from 161 to 480,000 of them. */
  samples: Float32Array;
}

export type MediaItem = PictureItem | SoundItem;
