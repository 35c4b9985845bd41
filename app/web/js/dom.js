// DOM construction. Strings become only text nodes and attribute values, so user input is never parsed as HTML.

/**
 * `h("a.button.primary", { href, onclick }, "Go")`. Attributes are optional. Nullish and false children are skipped.
 */
export const h = (selector, ...args) => createElement("http://www.w3.org/1999/xhtml", selector, args);
export const svg = (selector, ...args) => createElement("http://www.w3.org/2000/svg", selector, args);

/** Replaces an element's children. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => ![null, undefined, false].includes(child)));
  return element;
}

/** Returns `items` with `separator` between adjacent items. */
export const intersperse = (items, separator) => items.map((item, index) => (index ? [separator, item] : item));

let lastId = 0;
export const generateId = () => `element-${++lastId}`;

function createElement(namespace, selector, args) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  const attributes = args[0]?.constructor === Object ? args.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return setChildren(element, args);
}
