// Gemma 3: every image is stretched to one square.

import { tooFewTokens } from "../rules.js";
import { type Family, side } from "../settings.js";

export const gemma3: Family = {
  async image(folder) {
    const settings = await folder.processor("image");
    settings.require({ do_pan_and_scan: false });
    const [open, placeholder, close] = [folder.token("boi"), folder.token("image"), folder.token("eoi")];
    const size = { height: settings.get("size.height", side, 224), width: settings.get("size.width", side, 224) };
    const length = folder.config.get("mm_tokens_per_image", side, 256);
    const expansion = `\n\n${open.text}${placeholder.text.repeat(length)}${close.text}\n\n`;
    return {
      ...settings.look(2, [0.5], [0.5]),
      markers: [open.text],
      token: placeholder.id,
      layout(_, maxTokens) {
        if (maxTokens < length) throw tooFewTokens(maxTokens, length);
        return { sizes: [size], count: 1, length, expansion };
      },
    };
  },
};
