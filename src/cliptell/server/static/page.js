// Starts the page, and joins its parts: the API key, the address bar and the keyboard.

import { byId, show, showError } from "./dom.js";
import * as editor from "./editor.js";
import * as edits from "./edits.js";
import * as grid from "./grid.js";
import { on, openLibrary } from "./library.js";
import * as player from "./player.js";
import * as service from "./service.js";
import * as uploads from "./uploads.js";

const narrow = matchMedia("(max-width: 56rem)");
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The key lasts as long as the tab, where the browser allows storage at all. */
function rememberedKey(key) {
  try {
    if (key) sessionStorage.setItem("key", key);
    return sessionStorage.getItem("key");
  } catch {
    return key;
  }
}

async function start(key) {
  service.useKey(rememberedKey(key));
  try {
    const session = await service.call("POST", "v1/session");
    const health = await service.call("GET", "health");
    byId("key-form").hidden = true;
    showError(null);
    show(byId("model"), session.archive?.name ?? `model ${health.model}`);
    if (session.archive) document.title = `${session.archive.name} · cliptell`;
    else byId("query").placeholder = "Search the captions";
    await openLibrary(Boolean(session.archive));
    uploads.accept({ maxBytes: health.max_upload_bytes, suffixes: session.suffixes });
    await edits.recover(session.archive?.id ?? "local").catch((error) => showError(`An earlier edit is not saved yet. ${error.message}`));
    await follow(address());
  } catch (error) {
    if (error.status !== 401) return showError(error.message);
    showError(key && "The service did not accept that key.");
    byId("key-form").hidden = false;
    byId("key").select();
  }
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  start(byId("key").value);
};

// The address holds the search and the open cue, so that a reload or a link comes back to them.

let opened = null;
let following = false;

async function follow({ video, id, ...search }, searchAgain = true) {
  following = true;
  try {
    if (searchAgain) await grid.restore(search);
    if (video) await editor.open({ video, id, play: false });
    else if (opened) editor.close();
  } finally {
    following = false;
  }
  record(false);
}

function record(push) {
  if (following) return;
  const hash = new URLSearchParams({ ...grid.state(), ...opened }).toString();
  history[push ? "pushState" : "replaceState"](null, "", hash ? `#${hash}` : location.pathname);
}

function coverGrid() {
  byId("browser").inert = narrow.matches && Boolean(opened);
}

on("searched", () => record(false));
on("opened", (next) => {
  // On a phone the panel covers the grid, and Back should close it.
  const push = narrow.matches && Boolean(next) && !opened;
  opened = next;
  record(push);
  coverGrid();
  if (push) editor.focusCue();
});
narrow.addEventListener("change", coverGrid);

addEventListener("popstate", () => {
  const { video, id, ...search } = address();
  follow(address(), JSON.stringify(search) !== JSON.stringify(grid.state()));
});

// The first video of an empty library opens by itself.
on("video", ({ id }) => {
  if (!opened && !narrow.matches && !byId("welcome").hidden) editor.open({ video: id, play: false });
});

function closePanel() {
  editor.close();
  grid.focusCursor();
}

let cameFromGrid = false;
const leaveEditor = () => (cameFromGrid && grid.hasCursor() && !narrow.matches ? grid.focusCursor() : editor.focusCue());

byId("close").onclick = closePanel;
on("accepted", () => (grid.isReviewing() ? grid.step(1) : leaveEditor()));

async function edit(inGrid) {
  cameFromGrid = inGrid;
  const wasOpen = !inGrid || document.activeElement.closest(".is-open");
  if (inGrid && !wasOpen) await grid.openCursor();
  if (wasOpen || grid.isReviewing()) editor.focusText();
}

/** What a key does where the focus is, if anything. */
function action({ key, target }) {
  const inGrid = target.matches(".open");
  const onCue = inGrid || target.matches("#cues .cue, .shot");
  const inEditor = byId("editor").contains(target);
  if (opened && (key === "PageDown" || key === "PageUp")) {
    return () => grid.step(key === "PageDown" ? 1 : -1);
  }
  if (key === "Escape" && opened && target !== byId("query")) return inEditor ? leaveEditor : closePanel;
  if (target.matches("textarea, select, input:not([type=range], [type=checkbox])")) return null;
  const mayPlay = onCue || !target.matches("button, a, [type=checkbox]");
  return {
    "/": () => byId("query").select(),
    r: grid.toggleReview,
    x: () => grid.tick(),
    i: opened && (() => editor.trim("start")),
    o: opened && (() => editor.trim("end")),
    ",": opened && (() => player.stepFrames(-1)),
    ".": opened && (() => player.stepFrames(1)),
    enter: onCue && (() => edit(inGrid)),
    " ": inGrid && !target.closest(".is-open") ? grid.openCursor : opened && mayPlay && player.toggle,
  }[key.toLowerCase()];
}

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.isComposing || byId("results").hidden) return;
  const act = action(event);
  if (!act) return;
  event.preventDefault();
  act();
});

// Firefox clicks a button when Space comes up, whatever became of its going down.
addEventListener("keyup", (event) => {
  if (event.key === " " && event.target.matches(".open, #cues .cue, .shot")) event.preventDefault();
});

await start(null);
