"use strict";
// Numbers as the command line writes them.

const thousands = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} value */
function formatCount(value) {
  return thousands.format(value);
}

/** @param {number} count @param {string} one @param {string} many */
function counted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** As C's printf, which rounds an exact half to the even digit. @param {number} value @param {number} digits */
function fixed(value, digits) {
  const isHalf = (value * 2 ** (digits + 1)) % 2 === 1;
  const unit = 10 ** digits;
  return (isHalf ? (2 * Math.round((value * unit) / 2)) / unit : value).toFixed(digits);
}

/** As C's %g. @param {number} value @param {number} digits */
function significant(value, digits) {
  const [mantissa, power] = value
    .toExponential(digits - 1)
    .split("e")
    .map(Number);
  if (power >= -4 && power < digits) return String(Number(value.toPrecision(digits)));
  return `${mantissa}e${power < 0 ? "-" : "+"}${String(Math.abs(power)).padStart(2, "0")}`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${fixed(bytes, bytes < 100 && unit > 0 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} seconds */
function formatDuration(seconds) {
  const whole = Math.round(seconds);
  const pad = (/** @type {number} */ part) => String(Math.floor(part) % 60).padStart(2, "0");
  if (whole < 60) return `${fixed(seconds, seconds < 10 ? 2 : 0)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${pad(whole)} s`;
  return `${Math.floor(whole / 3600)} h ${pad(whole / 60)} min`;
}

/** For the marks on an axis, which are round and may be close. @param {number} seconds */
function formatElapsed(seconds) {
  return seconds < 10 ? `${Number(seconds.toFixed(3))} s` : formatDuration(seconds);
}

/** In the viewer's time zone. @param {number} milliseconds since 1970 */
function formatDate(milliseconds) {
  const offset = 60000 * new Date(milliseconds).getTimezoneOffset();
  return new Date(milliseconds - offset).toISOString().slice(0, 16).replace("T", " ");
}

/** @param {number} seconds since 1970 */
function formatClock(seconds) {
  return new Date(seconds * 1000).toTimeString().slice(0, 8);
}

/** @param {number} share */
function formatPercent(share) {
  return `${Math.round(100 * share)}%`;
}

/** @param {number | null | undefined} score */
function formatScore(score) {
  return score == null ? "–" : significant(score, 6);
}

/** @param {number | null | undefined} score @param {number | null | undefined} spread over folds */
function formatScoreAndSpread(score, spread) {
  return formatScore(score) + (spread == null ? "" : ` ± ${significant(spread, 2)}`);
}

/** Characters that would reverse the rest of a line are spelled out. @param {string} text */
function inert(text) {
  return text.replace(
    /[\u202a-\u202e\u2066-\u2069]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16)}`,
  );
}

/** @param {number} dollars */
function formatCost(dollars) {
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.01 ? 6 : 2)}`;
}

/** @param {unknown} value of an option or a parameter */
function formatValue(value) {
  return Array.isArray(value) ? value.join(", ") : String(value);
}

/** @template T @param {T[]} items @param {(item: T) => number} figure */
function sum(items, figure) {
  return items.reduce((total, item) => total + figure(item), 0);
}
