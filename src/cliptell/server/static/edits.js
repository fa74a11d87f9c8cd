// Drafts: what a person has typed and the archive does not have yet. Each is in localStorage from
// the first keystroke until it is stored or discarded, so that no reload or refusal loses it.

import { byId, element, link, recall, redraw, remember } from "./dom.js";
import { baseName, clock, exactClock, sentence } from "./formats.js";
import * as library from "./library.js";
import { call } from "./service.js";

const FIELDS = ["caption", "start", "end"];

/**
 * Each is {key, id, video, file, was, now, confirms}: `now` is what the person wants, and `was` what
 * they saw. A key for each draft keeps two tabs from writing over each other's.
 */
const drafts = new Set();
const errors = new WeakMap();
let sending = null;
let queue = Promise.resolve();

export const values = ({ caption, start, end }) => ({ caption, start, end });
export const differences = (a, b) => FIELDS.filter((name) => a[name] !== b[name]);
const pick = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));
const prefix = () => `cliptell draft ${library.session.archive.id} `;
const draftOf = ({ id }) => [...drafts].find((draft) => draft.id === id);

/** A moment with its draft laid over it. */
export function shown(moment) {
  const draft = draftOf(moment);
  return draft ? { ...moment, ...pick(draft.now, differences(draft.was, draft.now)) } : moment;
}

export const isSaved = (moment) => !draftOf(moment);
export const isRefused = (moment) => errors.has(draftOf(moment));

function store(draft) {
  if (differences(draft.was, draft.now).length || draft.confirms || draft === sending) drafts.add(draft);
  else drafts.delete(draft);
  return remember("localStorage", draft.key, drafts.has(draft) ? draft : null);
}

/** Note what a person wants of a moment. With `confirms`, it is saved even if that is no change. */
export function change(moment, now, confirms = false) {
  const { id, video, file } = moment;
  const draft = draftOf(moment) ?? { key: prefix() + Math.random(), id, video, file, was: values(moment), now };
  // A field that the person has not touched follows the archive.
  for (const name of FIELDS) {
    if (draft !== sending && draft.was[name] === draft.now[name] && draftOf(moment)) draft.was[name] = moment[name];
  }
  store(Object.assign(draft, { now, confirms: confirms || draft.confirms }));
  if (errors.has(draft)) drawRefused();
}

/** Make a draft of values whose past is not known, and say whether it is safe in storage. */
export const adopt = (id, now) => store({ key: prefix() + id, id, was: {}, now });

/** Lead the drafts of a video to its moments, whose starts may have been moved elsewhere. */
export function follow(video) {
  for (const draft of drafts) {
    if (draft.video !== video.id || draft === sending || !video.moments.length) continue;
    const next = library.successor({ ...draft.was, id: draft.id }, video.moments);
    const isSame = differences(next, draft.was).length < FIELDS.length && next.start < draft.was.end && next.end > draft.was.start;
    if (isSame && !draftOf(next)) store(Object.assign(draft, { id: next.id }));
  }
}

/** The fields that a draft changes. One that only confirms is about the caption. */
const fieldsOf = ({ was, now }) => (differences(was, now).length ? differences(was, now) : ["caption"]);

/** `from` is the id by which the page knows the moment. */
async function send(draft, from) {
  const [names, sent] = [fieldsOf(draft), draft.now];
  const json = { ...pick(sent, names), was: draft.overrides ? {} : pick(draft.was, names) };
  sending = draft;
  const moment = await call("PUT", `v1/moments/${draft.id}`, { json, keepalive: true }).finally(() => (sending = null));
  // What was typed meanwhile stays a draft.
  const newer = differences(sent, draft.now);
  const was = { ...values(moment), ...pick(draft.was, newer.filter((name) => !names.includes(name))) };
  store(Object.assign(draft, { id: moment.id, was, now: { ...was, ...pick(draft.now, newer) }, confirms: false, overrides: false }));
  errors.delete(draft);
  library.announce("saved", { from, moment });
}

async function attempt(draft, from = draft.id) {
  try {
    await send(draft, from);
  } catch (error) {
    const { id } = draft;
    store(draft);
    const video = [404, 409].includes(error.status) && (await library.video(draft.video).catch(() => null));
    if (video) follow(video);
    if (id === from && draft.id !== id) return attempt(draft, from);
    const theirs = error.status === 409 && video?.moments.find((moment) => moment.id === id);
    errors.set(draft, Object.assign(error, { theirs }));
  }
}

/** Send the drafts to the archive, in order. One that is refused stays, and is listed. */
export function save() {
  return (queue = queue.then(async () => {
    for (const draft of [...drafts]) if (drafts.has(draft)) await attempt(draft);
    drawRefused();
  }));
}

/** Resolves once nothing is on its way, to a value that is another after each save. */
export const settled = () => queue.then(() => ({ queue }));

function discard(draft) {
  store(Object.assign(draft, { now: draft.was, confirms: false }));
  drawRefused();
  library.announce("changed");
}

function override(draft) {
  draft.overrides = true;
  save();
}

function drawRefused() {
  const worded = (values, names) => names.map((name) => (name === "caption" ? `“${values.caption}”` : `${name} ${exactClock(values[name])}`)).join(", ");
  const rows = [...drafts].filter((draft) => errors.has(draft)).map((draft) => {
    const { theirs, status, message } = errors.get(draft);
    const gone = "That moment is no longer in the archive. If its video was moved or renamed, copy your words to it.";
    const reason = theirs ? `Someone has changed it to ${worded(theirs, fieldsOf(draft))}.` : status === 404 ? gone : sentence(message);
    const place = [baseName(draft.file ?? ""), clock(draft.now.start)].filter(Boolean).join(" at ");
    const text = element("p", {}, element("b", {}, "Not saved: "), `${worded(draft.now, fieldsOf(draft))} (${place}). ${reason}`);
    return element("li", {}, text, theirs ? link("Keep mine", () => override(draft)) : link("Try again", save), link("Discard", () => discard(draft)));
  });
  redraw(byId("unsaved"), [rows.map((row) => row.textContent), [...drafts].map(({ key }) => key)], () => rows);
}

/** Save what earlier visits have left unsaved. */
export function recover() {
  try {
    for (const key of Object.keys(localStorage)) if (key.startsWith(prefix())) drafts.add(recall("localStorage", key));
  } catch {
    // Storage is turned off.
  }
  return save();
}

addEventListener("beforeunload", (event) => [...drafts].every(store) || event.preventDefault());
