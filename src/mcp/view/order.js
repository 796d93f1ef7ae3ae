// Sorts values as Postgres's ORDER BY does. Each type's text becomes a key, and lists of keys compare
// item by item. A function that makes a key throws if the text is not in the form that it knows.

/** @typedef {number | bigint | string | {word: string} | unknown[]} Key */

/** A result does not tell a collation, so each `word` in a key is compared by the alphabet. */
const ALPHABET = new Intl.Collator("en");
const MICROS_PER_DAY = 86_400_000_000n;
const INFINITIES = new Map([
  ["-infinity", [-1]],
  ["infinity", [1]],
  ["nan", [2]],
]);

/** @type {[RegExp, (text: string) => Key][]} */
const KEYS_BY_TYPE = [
  [/^(int[248]|float[48]|numeric|oid|xid8)$/, numberKey],
  [/^money$/, smallestCoins],
  [/^bool$/, (text) => Number(text.startsWith("t"))],
  [/^(date|timestamp|timestamptz)$/, timestampKey],
  [/^(time|timetz)$/, timeKey],
  [/^interval$/, intervalKey],
  [/^(uuid|macaddr8?|bit|varbit)$/, (text) => text],
  [/^bytea$/, (text) => matched(/^\\x(.*)$/, text)[1]],
  [/^name$/, bytesOf],
  [/^(text|varchar)$/, (word) => ({ word })],
  [/^jsonb$/, (text) => (text === "[]" ? [-1] : jsonKey(parse(text)))],
  [/^tsvector$/, lexemesKey],
  [/^char$/, (text) => (text.length > 1 ? parseInt(text.slice(1), 8) : text.charCodeAt(0) || 0)],
  [/^(inet|cidr)$/, addressKey],
  [/^pg_lsn$/, (text) => text.split("/").map((half) => parseInt(half, 16))],
  [/^(tid|int2vector)$/, wholeNumbers],
  [/^oidvector$/, (text) => [wholeNumbers(text).length, wholeNumbers(text)]],
];
const RANGE_TYPES = new Map([
  ["num", "numeric"],
  ["ts", "timestamp"],
  ["tstz", "timestamptz"],
]);

/**
 * Sorts by one column, with nulls last either way. `isExact` is false where the alphabet has had a say.
 * @param {unknown[][]} rows
 * @param {number} at
 * @param {Column} column
 * @param {number} sign
 */
function sorted(rows, at, column, sign) {
  const filled = rows.filter((row) => row[at] !== null);
  const texts = filled.map((row) => (column.type === "jsonb" ? JSON.stringify(row[at]) : textOf(row[at])));
  const keys = knownKeys(texts, column.type) ?? texts.map((word) => ({ word }));
  const places = texts.map((_, place) => place).sort((a, b) => sign * compareKeys(keys[a], keys[b]));
  const isExact = !keys.some(hasWord);
  return { rows: [...places.map((place) => filled[place]), ...rows.filter((row) => row[at] === null)], isExact };
}

/**
 * @param {any} key
 * @returns {boolean}
 */
function hasWord(key) {
  return Array.isArray(key) ? key.some(hasWord) : typeof key === "object";
}

/**
 * @param {string[]} texts
 * @param {string} type
 */
function knownKeys(texts, type) {
  const keyOf = keyMaker(type);
  try {
    return keyOf && texts.map((text) => keyOf(text));
  } catch {
    return undefined;
  }
}

/**
 * @param {string} type
 * @returns {((text: string) => Key) | undefined}
 */
function keyMaker(type) {
  if (type.startsWith("_")) {
    const itemKey = keyMaker(type.slice(1));
    return itemKey && ((text) => arrayKey(text, itemKey));
  }
  const range = /^(int[48]|num|date|ts|tstz)(multi)?range$/.exec(type);
  const boundKey = range && keyMaker(RANGE_TYPES.get(range[1]) ?? range[1]);
  // A range is taken as a multirange of one. An empty one has no bounds, and so comes first.
  if (boundKey) return (text) => (text.match(/[[(].*?[\])]/g) ?? []).map((part) => rangeKey(part, boundKey));
  return KEYS_BY_TYPE.find(([types]) => types.test(type))?.[1];
}

/**
 * @param {any} a
 * @param {any} b
 * @returns {number}
 */
function compareKeys(a, b) {
  if (!Array.isArray(a)) return hasWord(a) ? ALPHABET.compare(a.word, b.word) : a < b ? -1 : a > b ? 1 : 0;
  for (let at = 0; at < Math.min(a.length, b.length); at++) {
    const order = compareKeys(a[at], b[at]);
    if (order) return order;
  }
  return a.length - b.length;
}

/**
 * @param {RegExp} form
 * @param {string} text
 */
function matched(form, text) {
  const parts = form.exec(text);
  if (!parts) throw new SyntaxError(`${text} is not of the form ${form}`);
  return parts;
}

/** @param {string} text */
function wholeNumbers(text) {
  return (text.match(/-?\d+/g) ?? []).map(Number);
}

/** @param {string} text */
function bytesOf(text) {
  return [...new TextEncoder().encode(text)];
}

/**
 * JSON compares by its kind, then by its length, and then item by item. Objects keep their short keys first.
 * @param {any} value
 * @returns {Key}
 */
function jsonKey(value) {
  if (value === null) return [0];
  if (typeof value === "string") return [1, { word: value }];
  if (typeof value === "boolean") return [3, Number(value)];
  if (Array.isArray(value)) return [4, value.length, value.map(jsonKey)];
  if (typeof value === "number" || Object(JSON).isRawJSON?.(value)) return [2, numberKey(textOf(value))];
  const stored = (/** @type {string} */ name) => [bytesOf(name).length, bytesOf(name)];
  const names = Object.keys(value).sort((a, b) => compareKeys(stored(a), stored(b)));
  return [5, names.length, names.map((word) => [{ word }, jsonKey(value[word])])];
}

/**
 * A tsvector compares first by the bytes that it takes, in which positions start at an even place.
 * @param {string} text
 */
function lexemesKey(text) {
  let size = 0;
  const lexemes = [...text.matchAll(/'((?:[^']|'')*)'(\S*)/g)].map(([, word, list]) => {
    const [bytes, places] = [bytesOf(word.replace(/(['\\])\1/g, "$1")), list.match(/\d+[A-C]?/g) ?? []];
    size += 4 + bytes.length;
    if (list) size += (size % 2) + 2 + 2 * places.length;
    return [list ? 0 : 1, bytes, -places.length, places.map((it) => [-parseInt(it), -"CBA".indexOf(it.slice(-1))])];
  });
  return [size, lexemes.length, lexemes];
}

/**
 * A double cannot tell long decimals apart, so the key is the sign, the magnitude and the digits.
 * @param {string} text
 */
function numberKey(text) {
  const infinite = INFINITIES.get(text.toLowerCase());
  if (infinite) return infinite;
  const [, minus, whole, fraction = "", exponent = 0] = matched(/^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/, text);
  const digits = (whole + fraction).replace(/^0+/, "");
  const sign = digits ? (minus ? -1 : 1) : 0;
  const signed = [...digits.replace(/0+$/, "")].map((digit) => sign * Number(digit));
  // The last zero puts -1.5 after -1.55.
  return [0, sign, sign * (digits.length - fraction.length + Number(exponent)), [...signed, 0]];
}

/**
 * Reads a time such as "13:45:00.123" or "-100:00:00".
 * @param {string} text
 */
function microsOf(text) {
  const [, minus, hours, minutes, seconds, fraction = ""] = matched(/^(?:(-)|\+?)(\d+):(\d+):(\d+)(?:\.(\d+))?$/, text);
  const micros = ((BigInt(hours) * 60n + BigInt(minutes)) * 60n + BigInt(seconds)) * 1_000_000n + BigInt(fraction.padEnd(6, "0"));
  return minus ? -micros : micros;
}

/** @param {string} text */
function timeKey(text) {
  const [, time, offset] = matched(/^([\d:.]+)Z?([+-][\d:]+)?$/, text);
  const east = secondsOf(offset ?? "0");
  return [microsOf(time) - BigInt(east) * 1_000_000n, -east];
}

/** @param {string} text */
function timestampKey(text) {
  const infinite = INFINITIES.get(text);
  if (infinite) return infinite;
  const [, digits, month, day, time = "00:00:00", era] = matched(/^(\d{4,})-(\d\d)-(\d\d)(?:[T ](\d\S+))?( BC)?$/, text);
  const year = era ? 1 - Number(digits) : Number(digits);
  // Postgres has more years than a Date, but the calendar repeats after 400 years of 146,097 days.
  const cycles = Math.floor(year / 400);
  const days = cycles * 146_097 + Date.UTC(2000 + year - cycles * 400, Number(month) - 1, Number(day)) / MS_PER_DAY;
  return [0, BigInt(days) * MICROS_PER_DAY + BigInt(timeKey(time)[0])];
}

/**
 * Postgres compares intervals as if each month had 30 days. This reads its default IntervalStyle.
 * @param {string} text
 */
function intervalKey(text) {
  const infinite = INFINITIES.get(text);
  if (infinite) return infinite;
  const [, years = 0, months = 0, days = 0, time] = matched(
    /^(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?(\S+)?$/,
    text,
  );
  return [0, (BigInt(years) * 360n + BigInt(months) * 30n + BigInt(days)) * MICROS_PER_DAY + microsOf(time ?? "0:0:0")];
}

/**
 * Addresses compare by their family, then by their network, and then as a whole.
 * @param {string} text
 */
function addressKey(text) {
  const [address, mask = 128] = text.split("/");
  const bitsOf = (/** @type {string} */ group) =>
    group.includes(".")
      ? wholeNumbers(group)
          .map((byte) => byte.toString(2).padStart(8, "0"))
          .join("")
      : group && parseInt(group, 16).toString(2).padStart(16, "0");
  const [head, tail] = address.split("::").map((half) => half.split(":").map(bitsOf).join(""));
  const bits = tail === undefined ? head : head + tail.padStart(128 - head.length, "0");
  return [bits.length, bits.slice(0, Number(mask)), bits];
}

/**
 * @param {string} text
 * @param {(text: string) => Key} boundKey
 */
function rangeKey(text, boundKey) {
  const [, opening, lower, upper, closing] = matched(/^(.)(.*),(.*)(.)$/, text.replaceAll('"', ""));
  return [
    lower ? [0, boundKey(lower), Number(opening === "(")] : [-1],
    upper ? [0, boundKey(upper), Number(closing === "]")] : [1],
  ];
}

/**
 * Arrays compare by their items, then by their dimensions, and then by their lower bounds.
 * @param {string} text
 * @param {(text: string) => Key} itemKey
 */
function arrayKey(text, itemKey) {
  const [, bounds = "", body, braces] = matched(/^(?:(\[[^=]*)=)?((\{+).*)$/s, text);
  const lengths = [...braces].map(() => 0);
  const items = [];
  let depth = 0;
  for (const [token] of body.matchAll(/"(?:[^"\\]|\\.)*"|[{}]|[^{},]+/gs)) {
    if (token === "}") depth--;
    else if (depth > 0) lengths[depth - 1]++;
    if (token === "{") depth++;
    else if (token === "NULL") items.push([1]);
    else if (token !== "}") items.push([0, itemKey(token.replace(/^"|"$|\\(.)/gs, "$1"))]);
  }
  return [items, lengths.length, lengths, lengths.map((_, at) => wholeNumbers(bounds)[2 * at] ?? 1)];
}
