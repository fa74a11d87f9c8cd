// The search box, the filters, and the grid of the moments that they find.

import { arrange, byId, element, keyTarget, markCurrent, picture, setSource, show, showError } from "./dom.js";
import * as editor from "./editor.js";
import { baseName, clock, counted, isPhoto, percent } from "./formats.js";
import { announce, library, on } from "./library.js";
import * as selection from "./selection.js";

const PAGE = 60;
const MOST_SELECTED_AT_ONCE = 1000;
const DOUBTFUL = 0.3;

const grid = byId("grid");
const controls = { q: byId("query"), folder: byId("folder"), length: byId("length"), confidence: byId("confidence") };

let moments = [];
let total = 0;
let hasMore = false;
/** Cues edited since the search. They may have left it, which moves the next page forward. */
const edited = new Set();
const cards = new Map();
let cursor = null;
let lastTicked = null;
let searching = new AbortController();
let fetchingMore = null;

export const isReviewing = () => byId("review").ariaPressed === "true";
export const focusCursor = () => cards.get(cursor)?.firstChild.focus();
export const hasCursor = () => cards.has(cursor);

/** The search as the address bar keeps it. */
export function state() {
  const entries = Object.entries(controls).map(([name, control]) => [name, control.value.trim()]);
  return Object.fromEntries([...entries, ["review", isReviewing() ? "1" : ""]].filter(([, value]) => value));
}

export async function restore(state) {
  await listFolders();
  for (const [name, control] of Object.entries(controls)) {
    control.value = state[name] ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  setReviewing(Boolean(state.review));
  await search();
}

function parameters() {
  const { q, folder, length, confidence, review } = state();
  const [min_duration, max_duration] = length?.split("-") ?? [];
  const [min_confidence, max_confidence] = confidence?.split("-") ?? [];
  const all = { q, folder, min_duration, max_duration, min_confidence, max_confidence, order: review && "doubtful" };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

async function listFolders() {
  const chosen = controls.folder.value;
  const folders = await library.folders();
  controls.folder.replaceChildren(new Option("All folders", ""), ...folders.map((name) => new Option(name, name)));
  controls.folder.value = folders.includes(chosen) ? chosen : "";
  controls.folder.hidden = !folders.length;
}

async function fetchMoments(offset, top) {
  const { signal } = searching;
  grid.ariaBusy = "true";
  try {
    const found = await library.find({ ...parameters(), offset, top }, signal);
    signal.throwIfAborted();
    if (byId("error").textContent === grid.failure) showError(null);
    hasMore = offset + found.moments.length < found.total;
    return found;
  } catch (error) {
    if (!signal.aborted) showError((grid.failure = error.message));
    return null;
  } finally {
    if (!signal.aborted) grid.ariaBusy = null;
  }
}

/** Search afresh. With `inPlace`, the grid keeps its length and its scroll position. */
async function search(inPlace = false) {
  searching.abort();
  searching = new AbortController();
  fetchingMore = null;
  const found = await fetchMoments(0, inPlace ? Math.min(Math.max(moments.length, PAGE), MOST_SELECTED_AT_ONCE) : PAGE);
  if (!found) return;
  ({ moments, total } = found);
  edited.clear();
  if (!inPlace) byId("browser").scrollTop = 0;
  draw();
  announce("searched");
}

function showMore() {
  fetchingMore ??= fetchMoments(Math.max(0, moments.length - edited.size), Math.min(PAGE + edited.size, MOST_SELECTED_AT_ONCE)).then((found) => {
    fetchingMore = null;
    if (!found) return;
    moments.push(...found.moments.filter(({ id }) => !cards.has(id)));
    draw();
  });
  return fetchingMore;
}

const canSelectAll = () => !state().q && total <= MOST_SELECTED_AT_ONCE;

function draw() {
  const isEmpty = !total && !Object.keys(state()).length;
  byId("welcome").hidden = !isEmpty;
  byId("results").hidden = byId("search").hidden = byId("add").hidden = isEmpty;
  // A search by picture ranks everything, so its total says nothing.
  byId("count").textContent = !total ? "" : state().q ? "Best matches first" : isReviewing() ? "Least confident first" : counted(total, "moment");
  show(byId("select-all"), total && (canSelectAll() || !hasMore ? "Select all" : `Select these ${moments.length}`));
  show(byId("nothing"), !total && "Nothing matches. Try other words, or fewer filters.");
  byId("more").hidden = !hasMore;

  const ids = new Set(moments.map(({ id }) => id));
  for (const id of cards.keys()) if (!ids.has(id)) cards.delete(id);
  arrange(grid, moments.map(drawCard));
  moveCursor(ids.has(cursor) ? cursor : moments[0]?.id);
  markOpen();
  // Observing afresh reports at once, in case the new page has not filled the window.
  nearTheEnd.unobserve(byId("more"));
  nearTheEnd.observe(byId("more"));
}

const span = (className) => element("span", { className });

function newCard() {
  const id = () => card.dataset.id;
  const frame = element("span", { className: "frame" }, picture(), span("badge"), span("badge score"));
  const button = element(
    "button",
    { type: "button", className: "open", tabIndex: -1, onclick: () => open(find(id())) },
    frame,
    span("caption"),
    element("q"),
    span("source"),
  );
  const box = element("input", { type: "checkbox", tabIndex: -1, onclick: (event) => tick(id(), event.shiftKey) });
  const card = element("article", { className: "moment" }, button, element("label", { className: "tick" }, box));
  return card;
}

function drawCard(moment) {
  const { id, caption, confidence, corrected, start, end, speech } = moment;
  if (!cards.has(id)) cards.set(id, newCard());
  const card = cards.get(id);
  card.dataset.id = id;
  const [frame, text, said, source] = card.firstChild.children;
  const [image, length, score] = frame.children;
  setSource(image, moment.picture);
  show(length, !isPhoto(end) && (end - start < 60 ? `${(end - start).toFixed(1)} s` : clock(end - start).slice(0, -2)));
  show(score, corrected ? "✓" : confidence !== null && percent(confidence));
  score.title = corrected ? "Reviewed" : "The model's confidence";
  score.dataset.kind = corrected ? "reviewed" : confidence !== null && confidence < DOUBTFUL ? "doubtful" : "";
  text.textContent = text.title = caption;
  show(said, speech);
  source.textContent = baseName(moment.file) + (start ? ` · ${clock(start)}` : "");
  source.title = moment.file;
  Object.assign(card.querySelector("input"), { checked: selection.has(id), ariaLabel: `Select ${caption}` });
  return card;
}

const find = (id) => moments.find((moment) => moment.id === id);
const placeOf = (id) => moments.findIndex((moment) => moment.id === id);

function moveCursor(id) {
  cursor = id;
  markCurrent(grid, cards.get(id)?.firstChild);
}

function markOpen() {
  grid.querySelector(".is-open")?.classList.remove("is-open");
  cards.get(editor.current()?.id)?.classList.add("is-open");
}

async function open(moment) {
  const { id, video, start, end, time, speech } = moment;
  moveCursor(id);
  // A little before a spoken word, and never so late that there is nothing left to watch.
  const from = Math.max(start, Math.min(time - (speech ? 1 : 0), end - 2));
  await editor.open({ video, id, from });
  cards.get(id)?.scrollIntoView({ block: "nearest" });
}

export const openCursor = () => open(find(cursor));

/** Select a moment or let it go; with `range`, all from the last one too. */
export function tick(id = cursor, range = false) {
  const [here, there] = [placeOf(id), placeOf(lastTicked)];
  if (here < 0) return;
  const [first, last] = range && there >= 0 ? [Math.min(here, there), Math.max(here, there)] : [here, here];
  lastTicked = id;
  selection.set(moments.slice(first, last + 1), !selection.has(id));
}

/** Open the moment after or before the cursor. In a review, it is ready to be typed in. */
export async function step(by) {
  if (hasMore && placeOf(cursor) + by >= moments.length) await showMore();
  const next = moments[placeOf(cursor) + by];
  if (next) await open(next);
  else if (by > 0) byId("saved").textContent = "That was the last";
  if (isReviewing()) editor.focusText();
  else if (grid.contains(document.activeElement)) focusCursor();
}

function setReviewing(wanted) {
  byId("review").ariaPressed = wanted;
  byId("review-keys").hidden = !wanted;
  byId("keys").hidden = wanted;
  byId("accept").textContent = wanted ? "Accept" : "Save";
}

export async function toggleReview() {
  setReviewing(!isReviewing());
  if (isReviewing()) controls.q.value = "";
  await search();
  if (!isReviewing() || !moments.length) return;
  moveCursor(moments[0].id);
  await step(0);
}

let typing;
controls.q.addEventListener("input", () => {
  setReviewing(false);
  clearTimeout(typing);
  typing = setTimeout(search, 200);
});

byId("search").addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(typing);
  await search();
  moveCursor(moments[0]?.id);
  focusCursor();
});

byId("filters").addEventListener("change", () => search());
byId("review").onclick = toggleReview;
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("more").onclick = showMore;
byId("select-all").onclick = async () => {
  const all = hasMore && canSelectAll() ? await library.find({ ...parameters(), offset: 0, top: total }) : { moments };
  selection.set(all.moments, true);
};

const nearTheEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && showMore(), {
  root: byId("browser"),
  rootMargin: "600px",
});

grid.addEventListener("keydown", (event) => {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const next = moments[keyTarget(event, placeOf(cursor), moments.length, columns)];
  if (!next || next.id === cursor) return;
  moveCursor(next.id);
  focusCursor();
  if (editor.current()) open(next);
});

on("selection", () => cards.forEach((card, id) => (card.querySelector("input").checked = selection.has(id))));

on("opened", (opened) => {
  markOpen();
  if (cards.has(opened?.id) && !isReviewing()) moveCursor(opened.id);
});

// An edited card stays where it is until the next search, so that nothing jumps under the hand.
on("cue", ({ id, text, start, end }) => {
  edited.add(id);
  if (find(id)) drawCard(Object.assign(find(id), { caption: text, start, end }));
});

on("saved", ({ from, id, corrected }) => {
  const card = cards.get(from);
  if (!card) return;
  cards.delete(from);
  cards.set(id, card);
  if (cursor === from) cursor = id;
  drawCard(Object.assign(find(from), { id, corrected }));
  markOpen();
});

let refreshing = null;
on("video", () => {
  refreshing ??= setTimeout(async () => {
    refreshing = null;
    await listFolders().catch(() => {});
    if (!isReviewing()) search(true);
  }, 150);
});
