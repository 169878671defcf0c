const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`;
const DAY = String.raw`((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`;
const DATE = String.raw`((?!0000)\d{4}-${DAY}|${LEAP_YEAR}-02-29)`;
const HOUR_MINUTE = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const CLOCK = String.raw`${HOUR_MINUTE}:[0-5]\d(\.\d{1,9})?`;
const ZONE = `(Z|[+-]${HOUR_MINUTE})`;
const COUNT = String.raw`\d{1,9}`;

const HEX = "[0-9a-fA-F]";
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const IPV4 = String.raw`${OCTET}(\.${OCTET}){3}`;
const groups = (min: number, max: number) => `(${HEX}{1,4}(:${HEX}{1,4}){${min - 1},${max - 1}})`;
const SHORTENED = [1, 2, 3, 4, 5, 6].map((before) => `${groups(before, before)}::${groups(1, 7 - before)}?`);
const IPV6 = `${groups(8, 8)}|::${groups(1, 7)}?|${groups(7, 7)}::|${SHORTENED.join("|")}`;
const LABEL = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
const MAILBOX = String.raw`[\w+'-]+(\.[\w+'-]+)*`;

const PATH_CHAR = String.raw`([\w.~!$&'()*+,;=:@/?-]|%${HEX}{2})`;
const REST = `${PATH_CHAR}*(#${PATH_CHAR}*)?`;
/** No label starts with a digit, since a URL parser takes a host that ends in a number for an address. */
const HOST = String.raw`([a-zA-Z]([.]?[a-zA-Z]|-?[a-zA-Z0-9]|\.\d+[a-zA-Z]*\.[a-zA-Z])*|${IPV4})`;
const AUTHORITY = String.raw`://${HOST}(:[1-5]?\d{1,4})?([/?]${REST})?`;
const URI = `(?!file:)[a-z][a-z0-9]{1,9}${AUTHORITY}|file:///${REST}|(mailto|urn|tel|data):[\\w+]${REST}`;
const uuid = (version: string, variant: string) =>
  `${HEX}{8}-${HEX}{4}-${version}${HEX}{3}-${variant}${HEX}{3}-${HEX}{12}`;

/** What we write for each format: its usual forms, which every validator takes. */
export const STRING_FORMATS = new Map<string, string>([
  ["date", DATE],
  ["time", CLOCK + ZONE],
  ["date-time", `${DATE}T${CLOCK}${ZONE}`],
  ["iso-time", `${CLOCK}${ZONE}?`],
  ["iso-date-time", `${DATE}T${CLOCK}${ZONE}?`],
  ["duration", `P(${COUNT}W|(?=.)(${COUNT}Y)?(${COUNT}M)?(${COUNT}D)?(T(?=.)(${COUNT}H)?(${COUNT}M)?(${COUNT}S)?)?)`],
  ["email", String.raw`${MAILBOX}@(${LABEL}\.)+[a-zA-Z]{2,}`],
  ["hostname", String.raw`(?=.{1,63}$)${LABEL}(\.${LABEL})*`],
  ["ipv4", IPV4],
  ["ipv6", IPV6],
  ["uri", URI],
  ["uri-reference", String.raw`${URI}|/?([\w.~-]+(/${REST})?)?`],
  ["url", String.raw`https?://([a-z][a-z0-9]*(-[a-z0-9]+)*\.)+[a-z]{2,}(/${REST})?`],
  ["uuid", uuid(HEX, HEX)],
  ["uuid4", uuid("4", "[89abAB]")],
  ["json-pointer", "(/([^~/]|~[01])*)*"],
  ["byte", "([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}[a-zA-Z0-9+/=]=)?"],
]);

export const INTEGER_FORMATS = new Map<string, [min: number, max: number]>([
  ...[8, 16, 32, 64].flatMap((bits): [string, [number, number]][] => [
    [
      `int${bits}`,
      [Math.max(-(2 ** (bits - 1)), Number.MIN_SAFE_INTEGER), Math.min(2 ** (bits - 1) - 1, Number.MAX_SAFE_INTEGER)],
    ],
    [`uint${bits}`, [0, Math.min(2 ** bits - 1, Number.MAX_SAFE_INTEGER)]],
  ]),
]);

/** These say how a value is used, and rule none out. */
export const FREE_FORMATS = new Set(["float", "double", "password", "binary", "path"]);
