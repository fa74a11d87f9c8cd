// The selected moments, and the bar that exports them. A selection outlives searches.

import { byId, show } from "./dom.js";
import * as edits from "./edits.js";
import { clock, counted, percent } from "./formats.js";
import { announce, library, on } from "./library.js";

/** By id, in the order chosen, which is their order in an exported sequence. */
let chosen = new Map();
let exporting = null;

export const has = (id) => chosen.has(id);

export function set(moments, wanted) {
  for (const moment of moments) {
    if (wanted) chosen.set(moment.id, moment);
    else chosen.delete(moment.id);
  }
  if (!byId("format").length) {
    byId("format").append(...Object.entries(library.exportFormats).map(([name, label]) => new Option(label, name)));
  }
  if (!exporting) say(null);
  announce("selection");
}

function say(text, failed = false) {
  show(byId("export-status"), text);
  byId("export-status").classList.toggle("failed", failed);
  byId("export").hidden = !chosen.size && !exporting;
  byId("selected").textContent = `${chosen.size.toLocaleString("en")} selected`;
  byId("selected-length").textContent = clock([...chosen.values()].reduce((sum, { start, end }) => sum + end - start, 0));
  byId("start-export").hidden = Boolean(exporting);
  byId("stop-export").hidden = !exporting;
}

on("cue", ({ id, start, end }) => {
  if (!chosen.has(id) || exporting) return;
  Object.assign(chosen.get(id), { start, end });
  say(null);
});

on("saved", ({ from, id }) => {
  if (from === id || !chosen.has(from)) return;
  chosen = new Map([...chosen].map(([key, moment]) => (key === from ? [id, { ...moment, id }] : [key, moment])));
  announce("selection");
});

byId("deselect").onclick = () => set([...chosen.values()], false);
byId("stop-export").onclick = () => exporting.abort();

byId("export").onsubmit = async (event) => {
  event.preventDefault();
  const { signal } = (exporting = new AbortController());
  const report = (share) => say(`Exporting, ${percent(share)}`);
  try {
    report(0);
    await edits.save();
    const moments = [...chosen.values()];
    const failures = await library.exportMoments(moments, byId("format").value, report, signal);
    exporting = null;
    if (failures.length) say(`Exported, but without: ${failures.join("; ")}`, true);
    else say(`Exported ${counted(moments.length, "moment")}.`);
  } catch (error) {
    exporting = null;
    say(signal.aborted ? "Stopped." : error.message, !signal.aborted);
  }
};
