// Shows how a text has changed, and the characters that a reader would not see.

/** A longer text is wrapped, and a change in it is marked word by word. */
const LONGEST_LINE = 40;
const SIGNS = new Map([
  ["\n", "↵\n"],
  ["\r", "␍"],
  ["\t", "⇥"],
]);

/**
 * @param {unknown} before
 * @param {unknown} after
 * @returns {Child[]}
 */
function beforeAndAfter(before, after) {
  const texts = [before, after].map(textOf);
  if (texts.every((text) => text.length <= LONGEST_LINE)) {
    return [tag("del", {}, ...visible(before)), " → ", tag("ins", {}, ...visible(after))];
  }
  const isComparable = [before, after].every((value) => value !== null && value !== "");
  const [old, now] = isComparable ? markedWords(texts) : [before, after].map(visible);
  return [tag("del", { class: "block" }, ...old), tag("ins", { class: "block" }, ...now)];
}

/**
 * A whole value, with a sign for each space at its ends.
 * @param {unknown} value
 * @returns {Child[]}
 */
function visible(value) {
  if (value === null || value === "") return [shown(value)];
  return textOf(value)
    .split(/(^\s+|\s+$)/)
    .map((part, at) => (at % 2 ? signsFor(part) : part));
}

/** @param {string} spaces */
function signsFor(spaces) {
  return tag("span", { class: "spaces" }, [...spaces].map((space) => SIGNS.get(space) ?? "␣").join(""));
}

/**
 * Both texts, with a mark on whatever is outside their longest common sequence of words. The server has
 * clipped them to a few hundred characters, so a table of all pairs is small.
 * @param {string[]} texts
 * @returns {Child[][]}
 */
function markedWords(texts) {
  const sides = texts.map((text) => text.match(/[\p{L}\p{M}\p{N}_]+|[^]/gu) ?? []);
  const [old, now] = sides;
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let a = old.length - 1; a >= 0; a--) {
    for (let b = now.length - 1; b >= 0; b--) {
      common[a][b] = old[a] === now[b] ? common[a + 1][b + 1] + 1 : Math.max(common[a + 1][b], common[a][b + 1]);
    }
  }
  const kept = [new Set(), new Set()];
  for (let [a, b] = [0, 0]; a < old.length && b < now.length;) {
    if (old[a] === now[b]) {
      kept[0].add(a++);
      kept[1].add(b++);
    } else if (common[a + 1][b] >= common[a][b + 1]) a++;
    else b++;
  }
  return sides.map((words, side) => {
    /** @type {{text: string, isKept: boolean}[]} */
    const runs = [];
    words.forEach((word, at) => {
      const [last, isKept] = [runs.at(-1), kept[side].has(at)];
      if (last?.isKept === isKept) last.text += word;
      else runs.push({ text: word, isKept });
    });
    return runs.map(({ text, isKept }) => (isKept ? text : tag("mark", {}, text.trim() ? text : signsFor(text))));
  });
}
