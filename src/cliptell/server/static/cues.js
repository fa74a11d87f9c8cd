// The cues of the open video: their list, the strip of shots, and the editor.

import { explain } from "./attention.js";
import { arrowKeys, byId, element, markCurrent, reveal, show } from "./dom.js";
import { clock, oneLine, percent } from "./formats.js";
import * as player from "./player.js";

const list = byId("cues");
const strip = byId("strip");
const fields = { text: byId("text"), start: byId("start"), end: byId("end") };

/** Each is {start, end, text} as edited, and the `original` that the service sent. */
export const cues = [];
let selected = -1;
let playing = -1;
let duration = Infinity;
let unsaved = false;

const isEdited = (cue) => Object.keys(fields).some((name) => cue[name] !== cue.original[name]);

export const hasUnsavedEdits = () => unsaved && cues.some(isEdited);

export function markSaved() {
  unsaved = false;
}

export function setDuration(seconds) {
  duration = seconds ?? Infinity;
}

export function clear() {
  cues.length = 0;
  selected = playing = -1;
  duration = Infinity;
  list.replaceChildren();
  strip.replaceChildren();
  byId("inspector").hidden = byId("confidence").hidden = true;
  byId("no-cues").hidden = false;
}

export function add(original) {
  const { start, end, text, picture } = original;
  const index = cues.push({ start, end, text, original }) - 1;
  const button = (className, ...children) =>
    element("button", { type: "button", className, tabIndex: -1, onclick: () => jump(index) }, ...children);
  const spans = ["cue-time", "cue-text", "cue-note"].map((className) => element("span", { className }));
  list.append(button("cue", ...spans));
  strip.append(
    button("shot", picture && element("img", { src: picture, alt: "", loading: "lazy" }), element("span")),
  );
  draw(index);
  byId("no-cues").hidden = true;
  if (original.confidence !== null) byId("confidence").hidden = false;
  if (index === 0) select(0);
  markPlaying();
}

function draw(index) {
  const cue = cues[index];
  const { confidence, picture } = cue.original;
  const [time, text, note] = list.children[index].children;
  const edited = isEdited(cue);
  list.children[index].classList.toggle("edited", edited);
  time.textContent = `${clock(cue.start)} – ${clock(cue.end)}`;
  text.textContent = oneLine(cue.text);
  note.textContent = edited ? "edited" : confidence === null ? "" : percent(confidence);
  const shot = strip.children[index];
  shot.lastChild.textContent = clock(cue.start);
  shot.title = shot.ariaLabel = `${clock(cue.start)} ${oneLine(cue.text)}`;
  player.caption(cue);
  if (index === selected) {
    byId("revert").disabled = !edited;
    player.showStill(picture, oneLine(cue.text));
  }
}

function select(index) {
  selected = index;
  for (const group of [list, strip]) {
    markCurrent(group, index);
    reveal(group.children[index]);
  }
  byId("inspector").hidden = false;
  for (const [name, field] of Object.entries(fields)) field.value = cues[index][name];
  refuseTimes(null);
  draw(index);
  explain(cues[index].original);
}

function jump(index) {
  select(index);
  player.seek(cues[index].start);
}

// Playback never moves the selection, which would take a cue away from someone editing it.
function markPlaying() {
  const now = player.playable() ? player.currentTime() : -1;
  const index = cues.findLastIndex((cue) => cue.start <= now);
  if (index === playing) return;
  list.children[playing]?.classList.remove("playing");
  playing = index;
  if (index < 0) return;
  list.children[index].classList.add("playing");
  if (!list.matches(":hover, :focus-within")) reveal(list.children[index]);
}

function edit(changes) {
  Object.assign(cues[selected], changes);
  unsaved = true;
  draw(selected);
}

function refuseTimes(reason) {
  show(byId("time-error"), reason && `${reason} The times were not changed.`);
  fields.start.ariaInvalid = fields.end.ariaInvalid = Boolean(reason);
}

function editTimes() {
  const [start, end] = [fields.start, fields.end].map((f) => Math.round(f.valueAsNumber * 1000) / 1000);
  if (!(start >= 0 && end > start)) refuseTimes("A cue starts at 0 or later, and ends after its start.");
  else if (end > duration) refuseTimes(`The video ends at ${duration} seconds.`);
  else {
    refuseTimes(null);
    edit({ start, end });
  }
}

player.onTime(markPlaying);
arrowKeys(list, jump);
arrowKeys(strip, jump);

for (const group of [list, strip]) {
  group.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    if (event.key === "Enter") fields.text.focus();
    else player.toggle();
  });
  // Firefox clicks a button when Space comes up, whatever became of its going down.
  group.addEventListener("keyup", (event) => event.key === " " && event.preventDefault());
}

fields.text.addEventListener("input", () => edit({ text: fields.text.value }));
fields.start.addEventListener("change", editTimes);
fields.end.addEventListener("change", editTimes);
byId("editor").addEventListener("submit", (event) => event.preventDefault());

byId("inspector").addEventListener("keydown", (event) => {
  const done = event.key === "Escape" || (event.key === "Enter" && event.target === fields.text);
  if (!done || event.isComposing) return;
  event.preventDefault();
  list.children[selected].focus();
});

byId("revert").addEventListener("click", () => {
  const { start, end, text } = cues[selected].original;
  edit({ start, end, text });
  select(selected);
  list.children[selected].focus();
});
