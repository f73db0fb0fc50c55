// Building the page. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Content */

/**
 * @param {string} selector a tag and its classes, such as "td.number"
 * @param {Content[]} contents
 */
function make(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const content of contents)
    if (content) element.append(typeof content === "string" ? inert(content) : content);
  return element;
}

/** @param {HTMLElement} element @param {Record<string, string>} attributes */
function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof HTMLElement ? node.dataset.key : undefined;
}

/** Such an element stays the same one when others come before it. @param {HTMLElement} element @param {unknown} key */
function withKey(element, key) {
  return withAttributes(element, { "data-key": String(key) });
}

/** @param {ChildNode} old @param {Node} node */
function patch(old, node) {
  if (old.isEqualNode(node)) return;
  if (old.cloneNode().isEqualNode(node.cloneNode())) patchChildren(old, [...node.childNodes]);
  else old.replaceWith(node);
}

/** @param {Node} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const keyed = new Map([...parent.childNodes].map((old) => [keyOf(old), old]));
  wanted.forEach((node, index) => {
    const key = keyOf(node);
    const there = parent.childNodes[index] ?? null;
    const old = key === undefined ? there : keyed.get(key);
    keyed.delete(key);
    if (old !== there || !old) parent.insertBefore(old ?? node, there);
    if (old) patch(old, node);
  });
  for (const extra of [...parent.childNodes].slice(wanted.length)) extra.remove();
}

/**
 * Changes only what differs, so that a selection, the focus and a click survive an update.
 * @param {HTMLElement | string} target an element or its id
 * @param {Content[]} contents
 */
function fill(target, ...contents) {
  const parent = typeof target === "string" ? byId(target) : target;
  const focused = document.activeElement;
  patchChildren(parent, [...make("div", ...contents).childNodes]);
  // An element that is moved loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

/** @param {string} id @param {unknown} isShown */
function showIf(id, isShown) {
  byId(id).toggleAttribute("hidden", !isShown);
}

/** @param {string} text @param {string} [command] what to type to change that */
function emptyState(text, command) {
  return make("div.empty", make("p", text), command && make("code", command));
}

/** @param {number} share @param {string} [tone] a class */
function bar(share, tone = "plain") {
  const filled = make(`span.${tone}`);
  filled.style.width = formatPercent(Math.min(share, 1));
  return make("span.bar", filled);
}

/** @param {string} state */
function badge(state) {
  return make(`span.badge.${state}`, state);
}

/** @param {string} title @param {string} figure @param {Content[]} details */
function tile(title, figure, ...details) {
  return make("div.tile", make("h3", title), make("strong", figure), make("div", ...details));
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content | Content[]} cell
 * @property {string} [look] a class: "number", "long", or one of WRAPPING_LOOKS
 * @property {(row: Row) => number} [rank] makes it sortable, highest first
 */

const WRAPPING_LOOKS = ["name", "path", "prose"];

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{sortedBy?: string, keyOf?: (row: Row) => unknown}} [options]
 */
function table(columns, rows, { sortedBy, keyOf } = {}) {
  const tag = (/** @type {string} */ name, /** @type {Column<Row>} */ column) =>
    column.look ? `${name}.${column.look}` : name;
  const headings = columns.map((column) => {
    const title = column.title + (column.title === sortedBy ? " ▾" : "");
    const button = column.rank && withAttributes(make("button", title), { value: column.title });
    return make(tag("th", column), button ?? title);
  });
  const cell = (/** @type {Row} */ row, /** @type {Column<Row>} */ column) => {
    const contents = [column.cell(row)].flat();
    const wraps = WRAPPING_LOOKS.includes(column.look ?? "");
    return make(tag("td", column), ...(wraps ? [make("div", ...contents)] : contents));
  };
  const lines = rows.map((row) => {
    const line = make("tr", ...columns.map((column) => cell(row, column)));
    return keyOf ? withKey(line, keyOf(row)) : line;
  });
  return make("table", make("thead", make("tr", ...headings)), make("tbody", ...lines));
}

/** @param {[string, string][]} pairs */
function facts(pairs) {
  return make("dl", ...pairs.flatMap(([name, value]) => [make("dt", name), make("dd", value)]));
}

/** Leaves out the pairs that have none. @param {[string, string | false | undefined][]} pairs */
function withValues(pairs) {
  return /** @type {[string, string][]} */ (pairs.filter(([, value]) => value));
}
