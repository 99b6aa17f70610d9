// Builds elements, and brings those on the page up to date. A string only ever becomes a text node.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

const HIDDEN = /(?![\n\t])[\p{Cc}\p{Default_Ignorable_Code_Point}\p{Cf}\p{Zl}\p{Zp}]/gu;

/**
 * A reviewer must see the characters that a model would read and a screen would not show.
 * @param {string} text
 */
const visible = (text) => text.replace(HIDDEN, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

/**
 * Each element's listeners by event. They are looked up as an event comes, so that an element which is brought up to
 * date also acts on what it now shows.
 * @type {WeakMap<EventTarget, Record<string, (event: Event) => unknown>>}
 */
const listeners = new WeakMap();

/** @param {Event} event */
const dispatch = (event) => event.currentTarget && listeners.get(event.currentTarget)?.[event.type]?.(event);

/** @param {Element} element @param {Record<string, (event: Event) => unknown>} byEvent */
function listen(element, byEvent) {
  listeners.set(element, byEvent);
  for (const type of Object.keys(byEvent)) element.addEventListener(type, dispatch);
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes `on…` listens, and `--…` sets a CSS variable.
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") listen(element, { ...listeners.get(element), [name.slice(2)]: value });
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
const nodes = (children) =>
  children
    .flat()
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes, ...children) => furnish(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(tag: keyof HTMLElementTagNameMap, classes: string, ...children: Child[]) => HTMLElement} */
export const box = (tag, classes, ...children) => h(tag, { class: classes || undefined }, ...children);

/** Replaces what `parent` holds. @param {Element} parent @param {Child[]} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Names an item of a list, so that `update` finds its element wherever that has moved.
 * @template {HTMLElement} T
 * @param {string} key @param {T} element
 */
export const keyed = (key, element) => furnish(element, { "data-key": key }, []);

/**
 * For an element with a state of its own, such as a form. `update` leaves the one with this key just as it is.
 * @template {HTMLElement} T
 * @param {string} key @param {T} element
 */
export const kept = (key, element) => furnish(keyed(key, element), { "data-kept": true }, []);

/**
 * Makes `parent` hold `children` by changing only what differs, so that the focus, a selection, an open fold and the
 * place that the browser scrolls by all stay.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  const item = focused?.closest("[data-key]");
  updateChildren(parent, nodes(children));
  if (!(focused instanceof HTMLElement) || document.activeElement === focused) return;
  // An element that is moved loses the focus. If it has gone, the focus stays with its item.
  const heir = focused.isConnected ? focused : item?.querySelector("a");
  heir?.focus({ preventScroll: true });
}

/** Nodes that are alike in this stand for each other, in their order. @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/** @param {Element} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const unclaimed = new Map();
  for (const node of parent.childNodes) {
    const alike = unclaimed.get(identity(node));
    if (alike) alike.push(node);
    else unclaimed.set(identity(node), [node]);
  }
  const next = wanted.map((node) => {
    const present = unclaimed.get(identity(node))?.shift();
    if (present) updateNode(present, node);
    return present ?? node;
  });
  for (const node of [...unclaimed.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} present @param {Node} wanted */
function updateNode(present, wanted) {
  if (!isElement(present) || !isElement(wanted)) {
    if (present.nodeValue !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
    return;
  }
  if (present.hasAttribute("data-kept")) return;
  for (const name of new Set([...present.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a fold is open is the reader's choice.
    if (name === "open" || value === present.getAttribute(name)) continue;
    // The Content Security Policy lets a style be set only as a property.
    if (name === "style") present.style.cssText = wanted.style.cssText;
    else if (value === null) present.removeAttribute(name);
    else present.setAttribute(name, value);
  }
  listen(present, listeners.get(wanted) ?? {});
  updateChildren(present, [...wanted.childNodes]);
}

/** @param {Node} node @returns {node is HTMLElement | SVGElement} */
const isElement = (node) => node instanceof HTMLElement || node instanceof SVGElement;
