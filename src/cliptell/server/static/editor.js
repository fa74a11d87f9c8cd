// The panel of the open video: its moments, its strip of shots, and the editor of one moment.

import { arrange, byId, download, dragToScroll, element, keyTarget, markCurrent, picture, setSource, show, showError, span } from "./dom.js";
import * as edits from "./edits.js";
import { baseName, clock, counted, day, exactClock, isPhoto, oneLine, parseTime, percent, sentence } from "./formats.js";
import * as library from "./library.js";
import * as player from "./player.js";
import * as service from "./service.js";
import * as tracks from "./tracks.js";

const { announce, on } = library;
const { differences, shown, values } = edits;
const list = byId("moments");
const strip = byId("strip");
const fields = { caption: byId("caption"), start: byId("start"), end: byId("end") };

/** Its `moments` are as the archive has them; `shown` adds what is not saved yet. */
let video = null;
let moment = null;
let opening = null;
/** By a moment's id: its {row, shot}. */
const nodes = new Map();
/** By id, what Revert goes back to: the moment as this page first saw it. */
const originals = new Map();
let playing = null;

export const current = () => moment && shown(moment);
export const focusText = () => fields.caption.focus({ preventScroll: true });
export const focusMoment = () => nodes.get(moment.id).row.focus();
const isEdited = (each) => originals.has(each.id) && differences(shown(each), originals.get(each.id)).length > 0;

/**
 * Open a hit, or else the moment {video, id, start, end} that is nearest to what is known of it.
 * A hit can be edited at once, so that nothing that is typed goes to the moment before.
 */
export async function open(wanted, playback) {
  commit();
  const mine = (opening = Symbol());
  const known = video?.id === wanted.video && video.tracks && video.moments.find(({ id }) => id === wanted.id);
  if (known) return select(known, playback);
  const isHit = "caption" in wanted;
  if (isHit) {
    player.open((video = { id: wanted.video, file: wanted.file, duration: wanted.duration, warnings: [], moments: [{ ...wanted }] }));
    drawVideo();
    select(video.moments[0], playback);
  }
  const loaded = await load(wanted.video, () => opening === mine);
  if (!loaded) return;
  if (!isHit) commit();
  player.open((video = loaded));
  drawVideo();
  select(library.successor(isHit ? moment : wanted, video.moments), playback);
}

export function close() {
  commit();
  video = moment = opening = null;
  player.open(null);
  byId("panel").hidden = true;
  announce("opened", null);
}

/** The video as no save has overtaken it; null if it cannot be had, or is no longer wanted. */
async function load(id, isWanted) {
  const before = await edits.settled();
  const loaded = await library.video(id).catch((error) => {
    const text = error.status === 404 ? "That video has been moved or removed." : sentence(error.message);
    if (isWanted()) (video ? notify : showError)(text, id);
  });
  const after = await edits.settled();
  if (!loaded?.moments.length || !isWanted()) return null;
  if (before.queue !== after.queue) return load(id, isWanted);
  edits.follow(loaded);
  withdraw(id);
  return loaded;
}

on("changed", async () => {
  const old = video;
  const loaded = old?.tracks && (await load(old.id, () => video === old));
  if (!loaded) return;
  const from = moment.id;
  video = loaded;
  moment = library.successor(moment, video.moments);
  drawVideo();
  fill();
  if (video.playback !== old.playback) {
    player.open(video);
    player.playSpan(current(), { play: false });
  }
  if (moment.id !== from) announce("opened", current());
});

on("saved", ({ from, moment: saved }) => {
  if (originals.has(from)) originals.set(saved.id, originals.get(from));
  if (video?.id !== saved.video) return;
  const own = video.moments.find(({ id }) => id === from) ?? video.moments.find(({ id }) => id === saved.id);
  if (!own) return;
  if (!nodes.has(saved.id)) nodes.set(saved.id, nodes.get(from));
  Object.assign(own, saved);
  drawVideo();
  if (own !== moment) return;
  fill();
  announce("opened", current());
});

function drawVideo() {
  if (!video) return;
  byId("panel").hidden = false;
  byId("name").textContent = baseName(video.file);
  byId("name").title = video.file;
  const { recorded } = video.moments[0];
  const length = isPhoto(video.duration) ? "photo" : video.duration && clock(video.duration);
  const folder = video.file.slice(0, -baseName(video.file).length - 1);
  byId("status").textContent = [video.tracks && counted(video.moments.length, "moment"), length, recorded && day(recorded), folder].filter(Boolean).join(" · ");
  show(byId("warnings"), video.warnings.join("\n"));
  byId("editor").classList.toggle("photo", isPhoto(video.duration));
  strip.hidden = video.moments.length < 2;
  video.moments.sort((a, b) => shown(a).start - shown(b).start);
  const ids = new Set(video.moments.map(({ id }) => id));
  for (const id of nodes.keys()) if (!ids.has(id)) nodes.delete(id);
  const drawn = video.moments.map(drawMoment);
  arrange(list, drawn.map(({ row }) => row));
  arrange(strip, drawn.map(({ shot }) => shot));
  tracks.draw(video, play);
  if (nodes.has(moment?.id)) drawCurrent();
}

function drawMoment(each) {
  const button = (className, ...children) => element("button", { type: "button", className, tabIndex: -1 }, ...children);
  // The spans stay, because replacing one between a press and its release would undo the click.
  if (!nodes.has(each.id)) {
    const row = button("row", span("row-time"), span("row-text"), span("row-note"));
    nodes.set(each.id, { row, shot: button("shot", picture(), span("badge")) });
  }
  const { row, shot } = nodes.get(each.id);
  const { caption, start, end, corrected, confidence } = shown(each);
  const note = isEdited(each) ? "edited" : corrected ? "reviewed" : confidence === null ? "" : percent(confidence);
  row.classList.toggle("edited", corrected || isEdited(each));
  [`${clock(start)} – ${clock(end)}`, oneLine(caption), note].forEach((text, i) => (row.children[i].textContent = text));
  setSource(shot.firstChild, !video.problem && library.thumbnail(video.id, library.middle(each)));
  shot.lastChild.textContent = clock(start);
  shot.title = shot.ariaLabel = `${clock(start)} ${oneLine(caption)}`;
  row.onclick = shot.onclick = () => jump(each);
  row.hidden = shot.hidden = byId("eventful").checked && tracks.isUneventful(video, each);
  return { row, shot };
}

function drawCurrent() {
  markCurrent(list, nodes.get(moment.id).row);
  markCurrent(strip, nodes.get(moment.id).shot);
  // A refused edit has since been saved or discarded.
  if (byId("saved").textContent === "Not saved" && edits.isSaved(moment)) byId("saved").textContent = "";
  byId("revert").disabled = !isEdited(moment);
  byId("restore").hidden = Boolean(moment.caption);
  tracks.list(video, current(), play);
  drawTime(player.currentTime());
}

function jump(next) {
  commit();
  select(next);
}

/** Play a track's span, in the moment that holds its middle. */
function play({ start, end }) {
  commit();
  const holds = (each) => each.start < end && each.end > start;
  const middle = (start + end) / 2;
  select(holds(moment) ? moment : library.successor({ start: middle, end }, video.moments), { from: start, until: end });
}

function select(next, playback) {
  const isSame = next.id === moment?.id;
  moment = next;
  if (!isSame) byId("saved").textContent = "";
  fill(!isSame);
  drawCurrent();
  const { row, shot } = nodes.get(moment.id);
  const lists = byId("lists");
  lists.scrollTop = Math.min(row.offsetTop, Math.max(lists.scrollTop, row.offsetTop + row.offsetHeight - lists.clientHeight));
  strip.scrollLeft = Math.min(shot.offsetLeft - 16, Math.max(strip.scrollLeft, shot.offsetLeft + shot.offsetWidth + 16 - strip.clientWidth));
  player.playSpan(current(), playback);
  announce("opened", current());
}

/** What the fields held when they last agreed with the moment and its draft. */
let filled = {};

/** Show the moment in the editor. Unless `all`, a field that is right is left to whoever types in it. */
function fill(all = false) {
  const now = values(current());
  for (const name of all ? Object.keys(now) : differences(now, filled)) {
    Object.assign(fields[name], { value: name === "caption" ? now.caption : exactClock(now[name]), ariaInvalid: null });
  }
  filled = now;
}

// Playback never moves the selection, which would take a moment away from someone editing it.
function drawTime(now) {
  const holds = (each) => each && shown(each).start <= now && now < shown(each).end;
  const next = holds(moment) ? moment : video?.moments.findLast(holds);
  player.showSubtitle(next && oneLine(shown(next).caption));
  playing?.classList.remove("playing");
  playing = nodes.get(next?.id)?.row;
  playing?.classList.add("playing");
}

player.onTime(drawTime);

/** A notice stays until it is dismissed, or until what it says of `about` is put right. */
export function notify(text, about) {
  byId("notice-text").textContent = text;
  Object.assign(byId("notice"), { hidden: false, about });
}

export function withdraw(about) {
  if (byId("notice").about === about) byId("notice").hidden = true;
}

/** What the editor holds. With a `refusal`, the times are the moment's own. */
function read() {
  const caption = [moment.caption, filled.caption].find((text) => text === fields.caption.value) ?? oneLine(fields.caption.value);
  const [start, end] = ["start", "end"].map((name) => (fields[name].value === exactClock(moment[name]) ? moment[name] : parseTime(fields[name].value)));
  let refusal = null;
  if (start === moment.start && end === moment.end) refusal = null;
  else if (Number.isNaN(start + end)) refusal = "Write a time as 83, 1:23 or 1:23.5.";
  else if (end <= start) refusal = "A moment ends after its start.";
  else if (end > (video.duration ?? Infinity) && end !== moment.end) refusal = `The video ends at ${exactClock(video.duration)}.`;
  return { now: refusal ? { ...values(moment), caption } : { caption, start, end }, refusal };
}

function draft(now, confirms) {
  if (!originals.has(moment.id)) originals.set(moment.id, values(moment));
  edits.change(moment, (filled = now), confirms);
}

/** Save the editor's changes, and say whether all were valid. `confirm` saves even none. */
function commit(confirm = false) {
  if (!moment) return true;
  const { now, refusal } = read();
  fields.start.ariaInvalid = fields.end.ariaInvalid = refusal && "true";
  const place = `The moment at ${clock(now.start)}`;
  if (refusal) notify(`${refusal} ${place} keeps its times.`, "times");
  else if (now.start !== moment.start || now.end !== moment.end) {
    const others = video.moments.filter((each) => each !== moment && each.caption && each.start < now.end && each.end > now.start);
    if (others.length) notify(`${place} now overlaps ${counted(others.length, "other")}.`, "times");
    else withdraw("times");
    player.markSpan(now);
  }
  draft(now, confirm && !refusal && !moment.corrected);
  if (!edits.isSaved(moment)) save();
  return !refusal;
}

async function save() {
  const saving = nodes.get(moment.id);
  announce("edited", current());
  drawVideo();
  byId("saved").textContent = "Saving…";
  await edits.save();
  if (nodes.get(moment?.id) === saving) byId("saved").textContent = edits.isSaved(moment) ? "Saved" : edits.isRefused(moment) ? "Not saved" : "";
}

/** Move the moment's "start" or "end" to the playhead. */
export function trim(name) {
  fields[name].value = exactClock(player.playhead());
  commit();
}

byId("editor").addEventListener("input", () => {
  draft(read().now);
  byId("saved").textContent = "";
  drawTime(player.currentTime());
});

byId("editor").addEventListener("change", ({ target }) => commit() && target !== fields.caption && fill(true));
document.addEventListener("visibilitychange", () => document.hidden && moment && !read().refusal && commit());

byId("editor").addEventListener("submit", (event) => {
  event.preventDefault();
  if (commit(true)) announce("accepted");
});

fields.caption.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (event.shiftKey) player.playSpan(current());
  else byId("editor").requestSubmit();
});

byId("revert").onclick = () => {
  edits.change(moment, originals.get(moment.id));
  fill(true);
  commit();
  drawVideo();
  focusMoment();
};

const reporting = (action) => () => action().catch((error) => notify(sentence(error.message), "action"));

byId("restore").onclick = reporting(async () => {
  const from = moment.id;
  announce("saved", { from, moment: await service.call("POST", `v1/moments/${from}/restore`) });
});

byId("remove").onclick = reporting(async () => {
  const fate = video.is_copy ? "The copy that was stored when it was added is deleted." : "Its file stays where it is, and is not captioned again.";
  if (!video.tracks || !confirm(`Remove ${baseName(video.file)} from the archive? ${fate}`)) return;
  const { id, moments } = video;
  close();
  await edits.settled();
  await service.request("DELETE", `v1/videos/${id}`).catch((error) => {
    open({ video: id }, { play: false });
    throw error;
  });
  announce("removed", moments);
  await library.check();
});

byId("download").onclick = reporting(async () => {
  const [format, track, suffix] = byId("download-format").value.split(" ");
  await edits.save();
  const moments = video.moments.filter(({ caption }) => caption);
  withdraw("action");
  if (format !== "annotations") {
    const { notes } = await library.exportMoments({ format, track, suffix, moments: moments.map(({ id }) => id) });
    return notes.length && notify(notes.map(sentence).join(" "), "action");
  }
  const name = `${baseName(video.file).replace(/(?<=.)\.[^.]*$/, "")}.annotations.jsonl`;
  // The name that is given to a blank span is nothing for a model to learn, unless someone wants it.
  const isBlank = ({ confidence, corrected }) => confidence === null && !corrected && moments.some((each) => each.confidence !== null);
  const line = ({ file, start, end, caption }) => `${JSON.stringify({ file, start, end, caption: oneLine(caption) })}\n`;
  download(new Blob(moments.filter((each) => !isBlank(each)).map(line)), name);
});

byId("start-here").onclick = () => trim("start");
byId("end-here").onclick = () => trim("end");
byId("dismiss").onclick = () => (byId("notice").hidden = true);
byId("eventful").addEventListener("change", drawVideo);

dragToScroll(strip);
for (const [group, part] of [[list, "row"], [strip, "shot"]]) {
  group.addEventListener("keydown", (event) => {
    const listed = video.moments.filter((each) => each === moment || !nodes.get(each.id).row.hidden);
    const next = listed[keyTarget(event, listed.indexOf(moment), listed.length)];
    if (!next || next === moment) return;
    nodes.get(next.id)[part].focus();
    jump(next);
  });
}
