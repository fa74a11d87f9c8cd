// Starts the page, and joins its parts: the API key, the address bar and the keyboard.

import { byId, recall, remember, show, showError } from "./dom.js";
import * as editor from "./editor.js";
import * as edits from "./edits.js";
import { megabytes } from "./formats.js";
import * as grid from "./grid.js";
import { check, on, session, watch } from "./library.js";
import * as player from "./player.js";
import * as selection from "./selection.js";
import * as service from "./service.js";
import * as upgrade from "./upgrade.js";

const narrow = matchMedia("(max-width: 56rem)");
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

async function start(key) {
  if (key) remember("sessionStorage", "key", key); // It lasts as long as the tab.
  service.useKey(key ?? recall("sessionStorage", "key"));
  try {
    Object.assign(session, await service.call("POST", "v1/session"), await service.call("GET", "health"));
    const { name, path, added, watched } = session.archive;
    byId("key-form").hidden = true;
    showError(null);
    show(byId("archive"), name);
    byId("archive").title = path;
    document.title = `${name} · cliptell`;
    byId("terms").textContent = `Videos, of up to ${megabytes(session.max_upload_bytes)} each, are copied into ${added}, and their captions are kept in ${path}.`;
    byId("coming").textContent = `Each video appears here once it is captioned. The videos stay as they are, and their captions are kept in ${path}.`;
    if (watched) byId("in-place").textContent = `Videos that you put in the folder ${name} are captioned where they are.`;
    selection.restore();
    upgrade.adoptDrafts();
    await edits.recover();
    await check();
    await follow(address());
  } catch (error) {
    if (error.status !== 401) return showError(error.message);
    showError(key && "The service did not accept that key.");
    byId("key-form").hidden = false;
    return byId("key").select();
  } finally {
    byId("loading").hidden = true;
  }
  watch();
  upgrade.offerMove();
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  start(byId("key").value);
};

// The address holds the search and the open moment, so that a reload or a link comes back to them.

let opened = null;
let following = false;
let goingBack = false;

async function follow({ video, id, start, end, ...search }, searchAgain = true) {
  following = true;
  try {
    if (searchAgain) await grid.restore(search);
    if (video) await editor.open({ video, id, start: Number(start), end: Number(end) }, { play: false });
    else if (opened) editor.close();
    if (opened) grid.resume();
  } finally {
    following = false;
  }
  record();
}

/** With `push`, the panel gets an entry of its own in the history. */
function record(push = false) {
  if (following || goingBack) return;
  const hash = new URLSearchParams({ ...grid.state(), ...opened }).toString();
  history[push ? "pushState" : "replaceState"](push ? "panel" : opened && history.state, "", hash ? `#${hash}` : location.pathname);
}

function coverGrid() {
  byId("browser").inert = narrow.matches && Boolean(opened);
}

on("searched", () => record());
on("opened", (next) => {
  // On a phone the panel covers the grid. Back closes it, and closing it goes back.
  const covers = narrow.matches && Boolean(next) && !opened;
  opened = next && { video: next.video, id: next.id, start: next.start, end: next.end };
  if (!opened && history.state === "panel" && !following && !goingBack) {
    goingBack = true;
    history.back();
  }
  record(covers);
  coverGrid();
  if (covers) editor.focusMoment();
});
narrow.addEventListener("change", coverGrid);

addEventListener("popstate", () => {
  const { video, id, start, end, ...search } = address();
  if (!goingBack) return follow(address(), JSON.stringify(search) !== JSON.stringify(grid.state()));
  goingBack = false;
  record(Boolean(opened));
});

function closePanel() {
  editor.close();
  grid.focusCursor();
}

let cameFromGrid = false;
const leaveEditor = () => (cameFromGrid && grid.hasCursor() && !narrow.matches ? grid.focusCursor() : editor.focusMoment());

byId("close").onclick = closePanel;
byId("like").onclick = () => {
  grid.searchLike(editor.current());
  if (narrow.matches) editor.close();
};
on("accepted", () => (grid.isReviewing() ? grid.step(1) : leaveEditor()));

function edit(inGrid) {
  cameFromGrid = inGrid;
  const wasOpen = !inGrid || document.activeElement.closest(".is-open");
  if (inGrid && !wasOpen) grid.openCursor();
  else editor.focusText();
}

/** What a key does where the focus is, if anything. */
function action({ key, target }) {
  const inGrid = target.matches(".open");
  const onMoment = inGrid || target.matches("#moments .row, .shot");
  const inEditor = byId("editor").contains(target);
  if (opened && (key === "PageDown" || key === "PageUp")) {
    return () => grid.step(key === "PageDown" ? 1 : -1);
  }
  if (key === "Escape" && opened && target !== byId("query")) return inEditor ? leaveEditor : closePanel;
  if (target.matches("textarea, select, input:not([type=range], [type=checkbox])")) return null;
  const mayPlay = onMoment || !target.matches("button, a, summary, [type=checkbox]");
  return {
    "/": () => byId("query").select(),
    r: grid.toggleReview,
    x: () => grid.tick(opened && !inGrid ? editor.current() : undefined),
    i: opened && (() => editor.trim("start")),
    o: opened && (() => editor.trim("end")),
    ",": opened && (() => player.stepFrames(-1)),
    ".": opened && (() => player.stepFrames(1)),
    enter: onMoment && (() => edit(inGrid)),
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
  if (event.key === " " && event.target.matches(".open, #moments .row, .shot")) event.preventDefault();
});

await start(null);
