// Building elements. Strings only ever become text nodes, so nothing is parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

/** Show `text` in `node`, or hide the node when there is none. */
export function show(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

/** Mark one child of `group` as its current one and its only tab stop. */
export function markCurrent(group, index) {
  [...group.children].forEach((child, i) => {
    child.setAttribute("aria-current", i === index);
    child.tabIndex = i === index ? 0 : -1;
  });
}

/** Let the arrow keys, Home and End move through the children of `group`. */
export function arrowKeys(group, choose) {
  group.addEventListener("keydown", (event) => {
    const items = [...group.children];
    const at = items.indexOf(event.target);
    const next = {
      ArrowUp: at - 1,
      ArrowLeft: at - 1,
      ArrowDown: at + 1,
      ArrowRight: at + 1,
      Home: 0,
      End: items.length - 1,
    }[event.key];
    if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!items[next]) return;
    choose(next);
    items[next].focus();
  });
}

/** Scroll `node` into its parent's view, leaving the page where it is. */
export function reveal(node) {
  const box = node.parentElement;
  const clamp = (now, start, size, room) =>
    Math.min(start - 12, Math.max(now, start + size + 12 - room));
  box.scrollTop = clamp(box.scrollTop, node.offsetTop, node.offsetHeight, box.clientHeight);
  box.scrollLeft = clamp(box.scrollLeft, node.offsetLeft, node.offsetWidth, box.clientWidth);
}
