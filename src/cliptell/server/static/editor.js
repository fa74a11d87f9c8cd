// The panel of the open video: its cues, its strip of shots, and the editor of one cue.

import { arrange, byId, download, dragToScroll, element, keyTarget, markCurrent, picture, setSource, showError } from "./dom.js";
import * as edits from "./edits.js";
import { FORMATS, baseName, clock, counted, differs, editable, exactClock, isPhoto, oneLine, parseTime, percent } from "./formats.js";
import { announce, library, on } from "./library.js";
import * as player from "./player.js";

const list = byId("cues");
const strip = byId("strip");
const fields = { text: byId("text"), start: byId("start"), end: byId("end") };

let video = null;
let cue = null;
let opening = null;
/** By cue id: its {row, shot}. */
const nodes = new Map();
let playing = null;

export const current = () => cue;
export const focusText = () => fields.text.focus({ preventScroll: true });

/** A cue's `original` is what Revert goes back to: the model's, or else what this page first saw. */
const originals = new Map();
const isEdited = (each) => differs(each, each.original);

/** Open the cue `id` of a video, or its first, and show it from the time `from`. */
export async function open({ video: videoId, id, from, play = true }) {
  commit();
  const mine = (opening = Symbol());
  if (video?.id !== videoId || (id && !nodes.has(id))) {
    const next = await library.video(videoId).catch((error) => showError(error.message));
    if (!next || opening !== mine) return;
    commit();
    for (const each of next.cues) {
      each.original ??= originals.get(each.id) ?? editable(each);
      Object.assign(each, edits.draftOf(each.id));
    }
    nodes.clear();
    player.open((video = next));
    byId("panel").hidden = false;
    drawVideo();
  }
  select(video.cues.find((each) => each.id === id) ?? video.cues[0], from, play);
}

export function close() {
  commit();
  video = cue = opening = null;
  player.open(null);
  byId("panel").hidden = true;
  announce("opened", null);
}

// A video that is still being captioned gains cues.
on("video", async ({ id }) => {
  if (video?.id !== id) return;
  const latest = await library.video(id).catch(() => null);
  if (video?.id !== id) return;
  if (!latest) return close();
  const hadSource = video.source;
  const cues = [...video.cues, ...latest.cues.filter((each) => !nodes.has(each.id))];
  Object.assign(video, latest, { cues });
  drawVideo();
  if (!hadSource && video.source) {
    player.open(video);
    player.playSpan(cue, cue.start, false);
  }
});

on("saved", ({ from, id, corrected }) => {
  if (originals.has(from)) originals.set(id, originals.get(from));
  const saved = video?.cues.find((each) => each.id === from);
  if (!saved) return;
  nodes.set(id, nodes.get(from));
  drawCue(Object.assign(saved, { id, corrected }));
  if (saved === cue && id !== from) announce("opened", { video: video.id, id });
});

function drawVideo() {
  byId("name").textContent = baseName(video.file);
  byId("name").title = video.file;
  const length = video.partial ? "not all captioned" : isPhoto(video.duration) ? "photo" : clock(video.duration);
  const folder = video.file.slice(0, -baseName(video.file).length - 1);
  byId("status").textContent = [counted(video.cues.length, "cue"), length, folder].filter(Boolean).join(" · ");
  byId("warnings").replaceChildren(...video.warnings.map((text) => element("li", {}, text)));
  byId("warnings").hidden = !video.warnings.length;
  byId("remove").hidden = !library.remove;
  byId("editor").classList.toggle("photo", isPhoto(video.duration));
  strip.hidden = video.cues.length < 2;
  video.cues.sort((a, b) => a.start - b.start);
  video.cues.filter((each) => !nodes.has(each.id)).forEach(drawCue);
  arrange(list, video.cues.map(({ id }) => nodes.get(id).row));
  arrange(strip, video.cues.map(({ id }) => nodes.get(id).shot));
}

const span = (className, text) => element("span", { className }, text);

function drawCue(each) {
  if (!nodes.has(each.id)) {
    const button = (className, ...children) =>
      element("button", { type: "button", className, tabIndex: -1, onclick: () => jump(each) }, ...children);
    nodes.set(each.id, { row: button("cue"), shot: button("shot", picture(), span("badge")) });
  }
  const { row, shot } = nodes.get(each.id);
  const note = isEdited(each) ? "edited" : each.corrected ? "reviewed" : each.confidence === null ? "" : percent(each.confidence);
  row.classList.toggle("edited", Boolean(each.corrected) || isEdited(each));
  // The spans stay, because replacing one between a press and its release would undo the click.
  if (!row.children.length) row.append(span("cue-time"), span("cue-text"), span("cue-note"));
  const texts = [`${clock(each.start)} – ${clock(each.end)}`, oneLine(each.text), note];
  texts.forEach((text, i) => (row.children[i].textContent = text));
  setSource(shot.firstChild, each.picture);
  shot.lastChild.textContent = clock(each.start);
  shot.title = shot.ariaLabel = `${clock(each.start)} ${oneLine(each.text)}`;
}

function jump(next) {
  commit();
  select(next);
}

function select(next, from = next.start, play = true) {
  cue = next;
  const { row, shot } = nodes.get(cue.id);
  markCurrent(list, row);
  markCurrent(strip, shot);
  byId("saved").textContent = "";
  fill();
  drawSpeech();
  const lists = byId("lists");
  if (byId("speech").children.length && !lists.contains(document.activeElement)) lists.scrollTop = 0;
  else lists.scrollTop = Math.min(row.offsetTop, Math.max(lists.scrollTop, row.offsetTop + row.offsetHeight - lists.clientHeight));
  strip.scrollLeft = Math.min(shot.offsetLeft - 16, Math.max(strip.scrollLeft, shot.offsetLeft + shot.offsetWidth + 16 - strip.clientWidth));
  player.playSpan(cue, from, play);
  announce("opened", { video: video.id, id: cue.id });
}

function fill() {
  fields.text.value = cue.text;
  for (const name of ["start", "end"]) {
    Object.assign(fields[name], { value: exactClock(cue[name]), ariaInvalid: null });
  }
  byId("revert").disabled = !isEdited(cue);
}

function drawSpeech() {
  const line = ({ start, end, text }) =>
    element(
      "button",
      { type: "button", className: "cue said", onclick: () => player.playSpan({ ...cue, end: Math.max(cue.end, end) }, start) },
      span("cue-time", `Said at ${clock(start)}`),
      element("q", {}, text),
    );
  byId("speech").replaceChildren(...video.speech.filter(({ start, end }) => start < cue.end && end > cue.start).map(line));
}

// Playback never moves the selection, which would take a cue away from someone editing it.
player.onTime((now) => {
  const holds = (each) => each && each.start <= now && now < each.end;
  const next = holds(cue) ? cue : video?.cues.findLast(holds);
  player.showSubtitle(next && oneLine(next.text));
  if (next === playing) return;
  nodes.get(playing?.id)?.row.classList.remove("playing");
  nodes.get(next?.id)?.row.classList.add("playing");
  playing = next;
});

/** A notice stays until it is dismissed, or until what it says of `about` is put right. */
function notify(text, about, canRetry = false) {
  byId("notice-text").textContent = text;
  byId("retry").hidden = !canRetry;
  Object.assign(byId("notice"), { hidden: false, about });
}

function withdraw(about) {
  if (byId("notice").about === about) byId("notice").hidden = true;
}

/** What the editor holds. With a `refusal`, the times are the cue's own. */
function read() {
  const text = fields.text.value === cue.text ? cue.text : oneLine(fields.text.value);
  const [start, end] = [fields.start, fields.end].map((field) => parseTime(field.value));
  let refusal = null;
  if (start === cue.start && end === cue.end) refusal = null;
  else if (Number.isNaN(start + end)) refusal = "Write a time as 83, 1:23 or 1:23.5.";
  else if (end <= start) refusal = "A cue ends after its start.";
  else if (end > (video.duration ?? Infinity)) refusal = `The video ends at ${exactClock(video.duration)}.`;
  return { changes: refusal ? { ...editable(cue), text } : { text, start, end }, refusal };
}

/** Save the editor's changes, and say whether all were valid. `confirm` saves even none. */
function commit(confirm = false) {
  if (!cue) return true;
  const { changes, refusal } = read();
  fields.start.ariaInvalid = fields.end.ariaInvalid = refusal && "true";
  if (refusal) notify(`${refusal} The times of the cue at ${clock(cue.start)} were not changed.`, cue);
  if (differs(changes, cue) || (confirm && !refusal && !cue.corrected)) {
    if (!refusal) withdraw(cue);
    apply(changes);
  }
  return !refusal;
}

function apply(changes) {
  const before = editable(cue);
  const overlapped = () => video.cues.filter((other) => other !== cue && oneLine(other.text) && other.start < cue.end && other.end > cue.start);
  Object.assign(cue, changes);
  originals.set(cue.id, cue.original);
  if ((cue.start !== before.start || cue.end !== before.end) && overlapped().length) {
    notify(`The cue at ${clock(cue.start)} now overlaps ${counted(overlapped().length, "other cue")}.`, cue);
  }
  byId("revert").disabled = !isEdited(cue);
  drawCue(cue);
  drawVideo();
  player.markSpan(cue);
  announce("cue", cue);
  edits.draft(cue.id, changes);
  save();
}

async function save() {
  const saving = cue;
  const say = (text) => cue === saving && (byId("saved").textContent = text);
  say("Saving…");
  try {
    await edits.save();
    say("Saved");
    withdraw("saving");
  } catch (error) {
    say("Not saved");
    notify(`Not saved. ${error.message}`, "saving", true);
    if (byId("panel").hidden) showError(`An edit was not saved. ${error.message}`);
  }
}

/** Move the cue's "start" or "end" to the playhead. */
export function trim(name) {
  fields[name].value = exactClock(Math.max(0, player.currentTime() - 0.002));
  commit();
}

export function replay() {
  player.playSpan(cue);
}

byId("editor").addEventListener("input", () => {
  const { changes } = read();
  if (differs(changes, cue) || edits.draftOf(cue.id)) edits.draft(cue.id, changes);
  byId("saved").textContent = "";
});

byId("editor").addEventListener("change", ({ target }) => {
  if (commit() && target !== fields.text) fill();
});

byId("editor").addEventListener("submit", (event) => {
  event.preventDefault();
  if (commit(true)) announce("accepted", cue);
});

fields.text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (event.shiftKey) replay();
  else byId("editor").requestSubmit();
});

byId("revert").onclick = () => {
  withdraw(cue);
  apply(editable(cue.original));
  fill();
  nodes.get(cue.id).row.focus();
};

export const focusCue = () => nodes.get(cue.id).row.focus();

byId("start-here").onclick = () => trim("start");
byId("end-here").onclick = () => trim("end");
byId("retry").onclick = save;
byId("dismiss").onclick = () => (byId("notice").hidden = true);
byId("remove").onclick = () => {
  if (!video.cues.some(isEdited) || confirm("Remove this video's cues, with your edits?")) library.remove(video.id);
};

for (const button of byId("downloads").querySelectorAll("[data-format]")) {
  button.onclick = () => {
    const { suffix, write } = FORMATS[button.dataset.format];
    const name = baseName(video.file).replace(/(?<=.)\.[^.]*$/, "") + (video.partial ? ".partial" : "") + suffix;
    download(new Blob(write(video.cues, video.file)), name);
    if (video.partial) notify(`${name} holds only the ${counted(video.cues.length, "cue")} written so far.`, video.id);
  };
}

dragToScroll(strip);
for (const [group, part] of [[list, "row"], [strip, "shot"]]) {
  group.addEventListener("keydown", (event) => {
    const next = video.cues[keyTarget(event, video.cues.indexOf(cue), video.cues.length)];
    if (!next || next === cue) return;
    nodes.get(next.id)[part].focus();
    jump(next);
  });
}
