import { invalid } from "../../checks.js";
import { InferenceError } from "../../errors.js";

/** Whisper's code for each language, then its English names and other codes. */
const NAMES =
  `af afrikaans, am amharic, ar arabic, as assamese, az azerbaijani, ba bashkir, be belarusian, bg bulgarian,
  bn bengali bangla, bo tibetan, br breton, bs bosnian, ca catalan valencian, cs czech, cy welsh, da danish, de german,
  el greek, en english, es spanish castilian, et estonian, eu basque, fa persian farsi, fi finnish, fo faroese, fr french,
  gl galician, gu gujarati, ha hausa, haw hawaiian, he hebrew, hi hindi, hr croatian, ht haitian, hu hungarian,
  hy armenian, id indonesian, is icelandic, it italian, ja japanese, jw javanese jv, ka georgian, kk kazakh, km khmer,
  kn kannada, ko korean, la latin, lb luxembourgish letzeburgesch, ln lingala, lo lao, lt lithuanian, lv latvian,
  mg malagasy, mi maori, mk macedonian, ml malayalam, mn mongolian, mr marathi, ms malay, mt maltese, my burmese myanmar,
  ne nepali, nl dutch flemish, nn nynorsk, no norwegian nb, oc occitan, pa punjabi panjabi, pl polish, ps pashto pushto,
  pt portuguese, ro romanian moldavian moldovan, ru russian, sa sanskrit, sd sindhi, si sinhala sinhalese, sk slovak,
  sl slovenian, sn shona, so somali, sq albanian, sr serbian, su sundanese, sv swedish, sw swahili, ta tamil, te telugu,
  tg tajik, th thai, tk turkmen, tl tagalog filipino fil, tr turkish, tt tatar, uk ukrainian, ur urdu, uz uzbek,
  vi vietnamese, yi yiddish, yo yoruba, yue cantonese, zh chinese mandarin`
    .split(",")
    .map((entry) => entry.trim().split(" "));

export const WITHOUT_SPACES = new Set(["ja", "lo", "my", "th", "yue", "zh"]);

/** The code, among those `known` to a model, for a code, a locale or an English name. */
export function findLanguage(given: string, known: readonly string[]): string {
  const name = given.toLowerCase().replace(/^([a-z]{2,3})[-_].+|^(haitian) creole$/, "$1$2");
  const code = known.includes(name) ? name : NAMES.find((names) => names.includes(name))?.[0];
  if (!code)
    throw invalid("language", 'a code such as "de" or a name such as "German", or left out to detect it', given);
  if (known.includes(code)) return code;
  const fault = known.length === 1 ? "knows only English" : `does not know the language "${given}"`;
  throw new InferenceError("UNSUPPORTED", `This model ${fault}. Use one that has it, such as openai/whisper-large-v3.`);
}
