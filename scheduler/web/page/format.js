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

/** @param {number} bytes */
function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1000 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(bytes < 100 && unit > 0 ? 1 : 0))} ${units[unit]}`;
}

/** @param {number} seconds */
function formatDuration(seconds) {
  const whole = Math.round(seconds);
  const pad = (/** @type {number} */ part) => String(Math.floor(part) % 60).padStart(2, "0");
  if (seconds > 0 && seconds < 0.1) return `${Math.round(seconds * 1000)} ms`;
  if (whole < 60) return `${Number(seconds.toFixed(seconds < 1 ? 2 : seconds < 10 ? 1 : 0))} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${pad(whole)} s`;
  return `${Math.floor(whole / 3600)} h ${pad(whole / 60)} min`;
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
  return score == null ? "–" : String(Number(score.toPrecision(5)));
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
