// The search box, the filters, and the grid of the moments that they find.

import { arrange, byId, element, keyTarget, markCurrent, picture, setSource, show, showError, span } from "./dom.js";
import * as editor from "./editor.js";
import * as edits from "./edits.js";
import { baseName, clock, counted, day, isPhoto, oneLine, percent, sentence } from "./formats.js";
import * as library from "./library.js";
import * as selection from "./selection.js";
import { call } from "./service.js";

const { announce, on } = library;
const PAGE = 60;
const MOST_AT_ONCE = 1000;
const DOUBTFUL = 0.3;

const grid = byId("grid");
const controls = byId("filters").elements;

let moments = [];
let total = 0;
let weak = 0;
let hidden = 0;
let hasMore = false;
/** Moments edited since the search. They may have left it, which moves the next page forward. */
const edited = new Set();
const cards = new Map();
let cursor = null;
let lastTicked = null;
let searching = new AbortController();
let fetchingMore = null;

export const isReviewing = () => byId("review").ariaPressed === "true";
export const focusCursor = () => cards.get(cursor)?.firstChild.focus();
export const hasCursor = () => cards.has(cursor);

/** The search as the address bar keeps it. The controls' names are the parameters of GET /v1/moments. */
export function state() {
  const entries = [...new FormData(byId("filters")), ["review", isReviewing() ? "1" : ""]];
  return Object.fromEntries(entries.map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
}

export async function restore(state) {
  await survey();
  for (const control of [...controls].filter(({ name }) => name)) {
    if (control.type === "checkbox") control.checked = Boolean(state[control.name]);
    else control.value = state[control.name] ?? "";
    if (control.selectedIndex < 0) control.value = "";
    if (state[control.name] && control.closest("#more-filters")) showFilters(true);
  }
  setReviewing(Boolean(state.review));
  await search();
}

function parameters() {
  const { length, confidence, review, order, ...rest } = state();
  const [min_duration, max_duration] = length?.split("-") ?? [];
  const [min_confidence, max_confidence] = confidence?.split("-") ?? [];
  const all = { ...rest, min_duration, max_duration, min_confidence, max_confidence, order: review ? "doubtful" : order };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

/** Learn the archive's folders, and how many of its moments are hidden. */
async function survey() {
  const [folders, found] = await Promise.all([call("GET", "v1/folders"), library.find({ hidden: true, top: 1 })]);
  const select = controls.folder;
  hidden = found.total;
  select.hidden = !folders.length;
  if (select.length && String(folders) === String([...select].slice(1).map(({ value }) => value))) return; // It may be open.
  const chosen = select.value;
  select.replaceChildren(new Option("All folders", ""), ...folders.map((name) => new Option(name, name)));
  select.value = folders.includes(chosen) ? chosen : "";
}

async function fetchMoments(offset, top) {
  const { signal } = searching;
  grid.ariaBusy = "true";
  try {
    const found = await library.find({ ...parameters(), offset, top }, signal);
    signal.throwIfAborted();
    if (byId("error").textContent === grid.failure) showError(null);
    hasMore = offset + found.moments.length < found.total;
    for (const moment of found.moments) moment.missing = found.missing.includes(moment.video);
    return found;
  } catch (error) {
    if (!signal.aborted) showError((grid.failure = sentence(error.message)));
    return null;
  } finally {
    if (!signal.aborted) grid.ariaBusy = null;
  }
}

/** Search afresh. With `inPlace`, the grid keeps its length, its scroll position and its edited cards. */
async function search(inPlace = false) {
  searching.abort();
  searching = new AbortController();
  fetchingMore = null;
  const found = await fetchMoments(0, inPlace ? Math.min(Math.max(moments.length, PAGE), MOST_AT_ONCE) : PAGE);
  if (!found) return;
  if (!inPlace) edited.clear();
  const fresh = found.moments.filter(({ id }) => !edited.has(id));
  // An edited card stays where it is until the next search, so that nothing jumps under the hand.
  moments.forEach((old, place) => {
    if (edited.has(old.id)) fresh.splice(place, 0, { ...old, ...found.moments.find(({ id }) => id === old.id) });
  });
  moments = fresh;
  ({ total, weak } = found);
  if (!inPlace) byId("browser").scrollTop = 0;
  draw();
  announce("searched");
}

/** Search for something else, which begins with the hits that fit. */
function searchAnew() {
  controls.weak.value = "";
  return search();
}

function showMore() {
  fetchingMore ??= fetchMoments(Math.max(0, moments.length - edited.size), Math.min(PAGE + edited.size, MOST_AT_ONCE)).then((found) => {
    fetchingMore = null;
    if (!found) return;
    moments.push(...found.moments.filter(({ id }) => !cards.has(id)));
    draw();
  });
  return fetchingMore;
}

const canSelectAll = () => total <= MOST_AT_ONCE && !controls.weak.value;

function draw() {
  const now = state();
  const isEmpty = !moments.length && !hidden && !Object.keys(now).length;
  byId("welcome").hidden = !isEmpty;
  byId("results").hidden = byId("search").hidden = byId("add").hidden = isEmpty;
  byId("count").textContent = !total ? "" : now.weak ? "Nearest first" : now.review ? "Least confident first" : counted(total, now.hidden ? "hidden moment" : "moment");
  show(byId("select-all"), total && !now.hidden && (canSelectAll() || !hasMore ? "Select all" : `Select these ${moments.length}`));
  show(byId("show-hidden"), now.hidden ? "Back to the others" : hidden && `${hidden.toLocaleString("en")} hidden`);
  byId("unlike").hidden = !now.like;
  const narrowed = Object.keys(now).some((name) => name !== "q" && name !== "order");
  show(byId("nothing"), !moments.length && `Nothing fits${now.q ? ` “${now.q}”` : ""}${narrowed ? " with these filters" : ""}.`);
  show(byId("show-weak"), weak && !now.weak && !hasMore && (total ? "Show weaker matches" : "Show the nearest anyway"));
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

function newCard() {
  const id = () => card.dataset.id;
  const frame = element("span", { className: "frame" }, picture(), span("badge"), span("badge score"), span("badge flag"));
  const button = element(
    "button",
    { type: "button", className: "open", tabIndex: -1, onclick: () => open(find(id())) },
    frame,
    span("caption"),
    span("matched"),
    span("source"),
  );
  const box = element("input", { type: "checkbox", tabIndex: -1, onclick: (event) => tick(find(id()), event.shiftKey) });
  const card = element("article", { className: "moment" }, button, element("label", { className: "tick" }, box));
  return card;
}

function drawCard(moment) {
  const { id, video, file, caption, confidence, corrected, start, end, time, until, matched, words, recorded, missing } = edits.shown(moment);
  if (!cards.has(id)) cards.set(id, newCard());
  const card = cards.get(id);
  card.dataset.id = id;
  const [frame, text, match, source] = card.firstChild.children;
  const [image, length, score, flag] = frame.children;
  // A shot's first frame is often a fade or a blur.
  setSource(image, !missing && library.thumbnail(video, moment.start < time && time < moment.end ? time : library.middle(moment)));
  show(length, !isPhoto(end) && (end - start < 60 ? `${(end - start).toFixed(1)} s` : clock(end - start).slice(0, -2)));
  show(score, corrected ? "✓" : confidence !== null && percent(confidence));
  score.title = corrected ? "Reviewed" : "The model's confidence";
  score.dataset.kind = corrected ? "reviewed" : confidence !== null && confidence < DOUBTFUL ? "doubtful" : "";
  show(flag, missing ? "File missing" : moment.weak && "Weak match");
  card.classList.toggle("faint", missing || moment.weak);
  text.textContent = text.title = caption;
  const what = library.session.tracks[matched] ?? matched;
  show(match, matched && (until ? `${what}: “${oneLine(words)}”` : `Matched by ${matched === "recorded" ? "date" : matched}`));
  match.classList.toggle("muted", !until);
  source.textContent = [baseName(file), start && clock(start), recorded && day(recorded)].filter(Boolean).join(" · ");
  source.title = file;
  Object.assign(card.querySelector("input"), { checked: selection.has(id), disabled: !caption, ariaLabel: `Select ${caption}` });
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
  const { id, start, end, time, until } = moment;
  moveCursor(id);
  // The words that matched are played whole, even across a cut. Otherwise, something is left to watch.
  const playback = until ? { from: Math.max(Math.min(start, time), time - 1), until: Math.max(end, until) } : { from: Math.max(start, Math.min(time, end - 2)) };
  const opening = editor.open(moment, playback);
  if (isReviewing()) editor.focusText();
  cards.get(id)?.scrollIntoView({ block: "nearest" });
  await opening;
}

export const openCursor = () => open(find(cursor));

/** Select a moment or let it go; with `range`, all on the way to it from the last one too. */
export function tick(moment = find(cursor), range = false) {
  if (!moment) return;
  const [here, there] = [placeOf(moment.id), placeOf(lastTicked)];
  const run = range && there >= 0 ? moments.slice(Math.min(here, there), Math.max(here, there) + 1) : [moment];
  lastTicked = moment.id;
  selection.set(here < there ? run.reverse() : run, !selection.has(moment.id));
}

/** Open the moment after or before the cursor. In a review, it is ready to be typed in at once. */
export async function step(by) {
  editor.withdraw("the end");
  if (hasMore && placeOf(cursor) + by >= moments.length) await waiting(showMore());
  const next = moments[placeOf(cursor) + by];
  if (next) open(next);
  else if (by > 0 && !hasMore) editor.notify(isReviewing() ? "That was the last: the review is done." : "That was the last.", "the end");
  if (!isReviewing() && grid.contains(document.activeElement)) focusCursor();
}

/** What is typed before the next moment has come must not go to this one. */
async function waiting(work) {
  byId("caption").readOnly = true;
  await work;
  byId("caption").readOnly = false;
}

/** After a reload, a review goes on from the open moment, or from the first if that has been dealt with. */
export function resume() {
  const { id, corrected } = editor.current();
  if (cards.has(id) && !(isReviewing() && corrected)) moveCursor(id);
  else if (isReviewing()) step(0);
  if (isReviewing()) editor.focusText();
}

function setReviewing(wanted) {
  editor.withdraw("the end");
  byId("review").ariaPressed = wanted;
  byId("review-keys").hidden = !wanted;
  byId("keys").hidden = wanted;
  byId("accept").textContent = wanted ? "Accept" : "Save";
}

export async function toggleReview() {
  setReviewing(!isReviewing());
  if (isReviewing()) controls.q.value = controls.like.value = controls.hidden.value = "";
  await searchAnew();
  if (!isReviewing() || !moments.length) return;
  moveCursor(moments[0].id);
  await step(0);
}

let typing;
controls.q.addEventListener("input", () => {
  setReviewing(false);
  clearTimeout(typing);
  typing = setTimeout(searchAnew, 200);
});

controls.q.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  clearTimeout(typing);
  await searchAnew();
  moveCursor(moments[0]?.id);
  focusCursor();
});

function showFilters(wanted) {
  byId("more-filters").hidden = !wanted;
  byId("show-filters").ariaExpanded = wanted;
}

/** Search with one of the parameters that buttons set. */
function searchWith(name, value) {
  setReviewing(false);
  controls[name].value = value;
  return name === "weak" ? search(true) : searchAnew();
}

export function searchLike({ id }) {
  controls.q.value = controls.hidden.value = "";
  searchWith("like", id);
}

byId("filters").addEventListener("change", searchAnew);
byId("filters").onsubmit = (event) => event.preventDefault();
byId("show-filters").onclick = () => showFilters(byId("more-filters").hidden);
byId("show-weak").onclick = () => searchWith("weak", "1");
byId("show-hidden").onclick = () => searchWith("hidden", controls.hidden.value ? "" : "1");
byId("unlike").onclick = () => searchWith("like", "");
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

on("edited", ({ id }) => find(id) && edited.add(id) && drawCard(find(id)));

on("saved", ({ from, moment: { id, caption, start, end, corrected, confidence } }) => {
  if (controls.like.value === from) controls.like.value = id;
  const card = cards.get(from);
  if (!card) return;
  cards.delete(from);
  cards.set(id, card);
  edited.delete(from);
  edited.add(id);
  if (cursor === from) cursor = id;
  drawCard(Object.assign(find(from), { id, caption, start, end, corrected, confidence }));
  markOpen();
});

on("removed", (gone) => {
  for (const { id } of gone) edited.delete(id);
  if (gone.some(({ id }) => id === controls.like.value)) controls.like.value = "";
  moments = moments.filter(({ video }) => video !== gone[0].video);
  draw();
});

on("changed", async () => {
  await survey().catch(() => {});
  // A review keeps its order, and a search that is under way is not cut off.
  if (isReviewing() || moments.length > MOST_AT_ONCE) draw();
  else if (grid.ariaBusy) setTimeout(announce, 300, "changed");
  else await search(true);
});
