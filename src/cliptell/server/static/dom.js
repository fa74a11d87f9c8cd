// Building elements. Strings only ever become text nodes, so nothing is parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

export const span = (className, text) => element("span", { className }, text);
export const link = (text, onclick) => element("button", { type: "button", className: "link", onclick }, text);

/** A picture that cannot be dragged, since a dragged picture is dropped as a file. */
export function picture() {
  const image = element("img", { alt: "", loading: "lazy", draggable: false });
  image.onload = () => (image.className = image.naturalHeight > image.naturalWidth ? "loaded tall" : "loaded");
  return image;
}

export function setSource(image, url) {
  if (!url) image.removeAttribute("src");
  else if (image.getAttribute("src") !== url) image.src = url;
}

/** Show `text` in `node`, or hide the node when there is none. */
export function show(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

export const showError = (text) => show(byId("error"), text);

/** Make `nodes` the children of `parent`. Those already in place stay, and so keep the focus. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children].filter((child) => !wanted.has(child))) {
    // Or its picture would go on loading, ahead of the new ones.
    child.querySelector("img")?.removeAttribute("src");
    child.remove();
  }
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/** Give `node` the `children()` that show `content`, if that is new: a redraw would undo a click that has begun. */
export function redraw(node, content, children) {
  const key = JSON.stringify(content);
  if (node.shows !== key) node.replaceChildren(...children());
  node.shows = key;
}

/** Mark `node` as the current one in `group`, and as its only tab stop. */
export function markCurrent(group, node) {
  for (const old of group.querySelectorAll('[tabindex="0"]')) {
    Object.assign(old, { ariaCurrent: null, tabIndex: -1 });
  }
  if (node) Object.assign(node, { ariaCurrent: "true", tabIndex: 0 });
}

/** Where an arrow key, Home or End leads from item `at` of `count`; undefined for other keys. */
export function keyTarget(event, at, count, columns = 1) {
  if (event.altKey || event.ctrlKey || event.metaKey) return undefined;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -count, End: count };
  if (!(event.key in steps)) return undefined;
  event.preventDefault();
  return Math.min(Math.max(at + steps[event.key], 0), count - 1);
}

/** Let a mouse drag `box` sideways, as a finger can. A drag is not a click. */
export function dragToScroll(box) {
  let grip = null;
  let dragged = false;
  box.addEventListener("pointerdown", (event) => {
    dragged = false;
    grip = event.pointerType === "mouse" && event.target !== box ? event.clientX + box.scrollLeft : null;
  });
  box.addEventListener("pointermove", (event) => {
    if (grip === null || !event.buttons) return;
    dragged ||= Math.abs(grip - event.clientX - box.scrollLeft) > 5;
    if (!dragged) return;
    box.setPointerCapture(event.pointerId);
    box.scrollLeft = grip - event.clientX;
  });
  addEventListener("pointerup", () => (grip = null));
  box.addEventListener("click", (event) => dragged && event.detail && event.stopPropagation(), true);
}

/** Have the browser save an address or a Blob as the file `name`. */
export function download(source, name) {
  const href = source instanceof Blob ? URL.createObjectURL(source) : source;
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** Read the entry `key` of "localStorage" or "sessionStorage"; null if there is none, or no storage. */
export function recall(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

/** Write or, with null, delete that entry. False if storage is turned off or full. */
export function remember(storage, key, value) {
  try {
    if (value === null) window[storage].removeItem(key);
    else window[storage].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
