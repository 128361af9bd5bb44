// Builds elements. Invariant: a string only ever becomes a text node or an attribute's value.

const FOCUSABLE = "a[href], button, input, select, summary, textarea, [tabindex]";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} [props]
 * @param {Child[]} children
 */
export function h(tag, props, ...children) {
  return dress(document.createElement(tag), props, children);
}

/** @param {string} tag @param {Props} [props] @param {Child[]} children */
export function svg(tag, props, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/** @template {Element} E @param {E} element @param {Props | undefined} props @param {Child[]} children */
function dress(element, props, children) {
  for (const [name, value] of Object.entries(typeof props === "string" ? { class: props } : (props ?? {}))) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined)
      element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
export function append(parent, child) {
  if (Array.isArray(child)) child.forEach((item) => append(parent, item));
  else if (child || child === 0) parent.append(child instanceof Node ? child : String(child));
}

/** Replaces what is in `parent`, and keeps the keyboard's place in it. @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const place = focusIn(parent);
  parent.replaceChildren();
  append(parent, children);
  refocus(parent, place);
}

/** @type {WeakMap<Element, {key: string, drawn: string}>} */
const rows = new WeakMap();

/**
 * Makes the children of `parent` show `items`, and says whether anything has changed. The element of an
 * item that is as it was is left alone, with its selection and what has been typed into it.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item, index: number) => string} keyOf
 * @param {(item: Item, index: number) => Element} draw
 */
export function sync(parent, items, keyOf, draw) {
  const wanted = new Map(items.map((item, index) => [keyOf(item, index), item]));
  const known = new Map([...parent.children].map((child) => [rows.get(child)?.key ?? "", child]));
  const gone = [...known].filter(([key]) => !wanted.has(key));
  gone.forEach(([, child]) => child.remove());
  let hasChanged = gone.length > 0;
  let next = parent.firstElementChild;
  [...wanted].forEach(([key, item], index) => {
    const [old, drawn] = [known.get(key), JSON.stringify(item)];
    const element = old && rows.get(old)?.drawn === drawn ? old : draw(item, index);
    rows.set(element, { key, drawn });
    hasChanged ||= element !== old;
    if (old && old === next) next = old.nextElementSibling;
    else parent.insertBefore(old ?? element, next);
    if (old && old !== element) succeed(old, element);
  });
  return hasChanged;
}

/** @param {Element} old @param {Element} element */
function succeed(old, element) {
  const place = focusIn(old);
  element.toggleAttribute("open", old.hasAttribute("open"));
  old.replaceWith(element);
  refocus(element, place);
}

/** @param {Element} parent */
function focusIn(parent) {
  const focused = document.activeElement;
  return focused && parent.contains(focused) ? [...parent.querySelectorAll(FOCUSABLE)].indexOf(focused) : -1;
}

/** @param {Element} parent @param {number} place */
function refocus(parent, place) {
  const element = place >= 0 && parent.querySelectorAll(FOCUSABLE)[place];
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}

/** Does `change`, and stays at the end of `scroller` if that is where it was. @param {Element} scroller @param {() => void} change */
export function keepingToEnd(scroller, change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}
