// The selected moments, and the bar that exports them. A selection outlives searches and reloads.

import { byId, recall, remember, show } from "./dom.js";
import * as edits from "./edits.js";
import { clock, counted, percent, sentence } from "./formats.js";
import { announce, exportMoments, on, session } from "./library.js";

const form = byId("export");

/** Each one's {start, end} by id, in the order chosen, which is their order in a sequence. */
let chosen = new Map();
let exporting = null;

const key = () => `selection ${session.archive.id}`;

export const has = (id) => chosen.has(id);

export function restore() {
  byId("track").append(...Object.entries(session.tracks).map(([name, label]) => new Option(label, name)));
  byId("format").append(...Object.entries(session.formats).map(([name, label]) => new Option(label, name, false, name === "clips")));
  offerOptions();
  chosen = new Map(recall("sessionStorage", key()));
  changed();
}

export function set(moments, wanted) {
  for (const { id, start, end, caption } of moments) {
    if (wanted && caption) chosen.set(id, { start, end });
    else chosen.delete(id);
  }
  changed();
}

function changed() {
  remember("sessionStorage", key(), [...chosen]);
  if (!exporting) say(null);
  announce("selection");
}

function say(text, failed = false) {
  show(byId("export-status"), text);
  byId("export-status").classList.toggle("failed", failed);
  form.hidden = !chosen.size && !exporting;
  byId("selected").textContent = `${chosen.size.toLocaleString("en")} selected`;
  byId("selected-length").textContent = clock([...chosen.values()].reduce((sum, { start, end }) => sum + end - start, 0));
  byId("start-export").hidden = Boolean(exporting);
  byId("stop-export").hidden = !exporting;
}

on("saved", ({ from, moment }) => {
  if (!chosen.has(from)) return;
  chosen = new Map([...chosen].map(([id, span]) => [id === from ? moment.id : id, span]));
  set([moment], true);
});

on("removed", (moments) => set(moments, false));

/** An option that only some formats take is off for the others. */
function offerOptions() {
  for (const label of form.querySelectorAll("[data-option]")) {
    label.hidden = label.control.disabled = !session.options[byId("format").value].includes(label.dataset.option);
  }
}

byId("format").onchange = offerOptions;
byId("deselect").onclick = () => set([...chosen.keys()].map((id) => ({ id })), false);
byId("stop-export").onclick = () => exporting.abort();

form.onsubmit = async (event) => {
  event.preventDefault();
  const { signal } = (exporting = new AbortController());
  const report = (share) => say(`Exporting, ${percent(share)}`);
  try {
    report(0);
    await edits.save();
    if ([...chosen.keys()].some((id) => !edits.isSaved({ id }))) throw new Error("an edit of a selected moment is not saved");
    const options = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    const { written, unit, dropped, notes, failures, left_out } = await exportMoments({ ...options, moments: [...chosen.keys()] }, { report, signal });
    exporting = null;
    const count = `Exported ${counted(written, unit.replace("segment", "moment"))}.`;
    const trouble = `${left_out ? "These could not be read" : "It holds these too, though they could not be read"}: ${failures.join("; ")}.`;
    say([failures.length ? `${count} ${trouble}` : count, ...notes.map(sentence), ...dropped.map((line) => `Dropped ${line}`)].join("\n"), failures.length > 0);
  } catch (error) {
    exporting = null;
    const stale = "a selected moment has been changed or removed elsewhere; clear the selection and tick again";
    say(signal.aborted ? "Stopped." : sentence(error.status === 404 ? stale : error.message), !signal.aborted);
  }
};
