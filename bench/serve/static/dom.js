// Building the page. Text always goes in as text, never as HTML.

const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PIXELS = 30;

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Writes only what differs, so that a screen reader doesn't say it again. */
export function setText(node, text, className = node.className) {
  if (node.textContent !== text) node.textContent = text;
  node.className = className;
}

/** Each item is `{look, build}`. A child whose look is unchanged stays, with its picture and its focus. */
export function showChildren(parent, items) {
  const earlier = new Map([...parent.children].map((child) => [child.look, child]));
  const children = items.map(({ look, build }) => {
    const key = JSON.stringify(look);
    return earlier.get(key) ?? Object.assign(build(), { look: key });
  });
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => typeof share === "number" ? `${(100 * share).toFixed(1)}%` : "";
export const percentRange = (range) => range ? `${percent(range[0]).slice(0, -1)}–${percent(range[1])}` : "";

/** A second tap would land on whatever the first one has brought under the finger. So would a held key. */
export function ignoreDoubleTaps() {
  const isForInput = (event) => event.target.matches("input");
  let last;
  const ignore = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("click", (event) => {
    if (!event.detail || isForInput(event)) return; // from the keyboard, or passed on by a label
    const isSoon = last && event.timeStamp - last.timeStamp < DOUBLE_TAP_MS;
    if (isSoon && Math.hypot(event.x - last.x, event.y - last.y) < DOUBLE_TAP_PIXELS) ignore(event);
    else last = event;
  }, { capture: true });
  addEventListener("keydown", (event) => {
    if (event.repeat && /^[\dz ]$|^Enter$/.test(event.key) && !isForInput(event)) ignore(event);
  }, { capture: true });
}
