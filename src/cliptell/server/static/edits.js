// Edits on their way to the library. Each is in localStorage from the first keystroke until the
// library has it, so that a reload, a closed tab or a stopped service loses nothing.

import { announce, library } from "./library.js";

let storageKey = "";
/** By cue id: its {text, start, end}. */
let drafts = {};
let queue = Promise.resolve();

function store() {
  try {
    if (Object.keys(drafts).length) localStorage.setItem(storageKey, JSON.stringify(drafts));
    else localStorage.removeItem(storageKey);
    return true;
  } catch {
    return false; // Storage is turned off or full.
  }
}

export const draftOf = (id) => drafts[id];

/** Note what is being typed; undefined withdraws it. */
export function draft(id, changes) {
  if (changes === undefined) delete drafts[id];
  else drafts[id] = changes;
  store();
}

/** Send all drafts to the library, in order. Those that could succeed later are kept. */
export function save() {
  const saving = queue.then(async () => {
    for (const [id, changes] of Object.entries(drafts)) {
      const saved = await library.correct(id, changes).catch((error) => {
        if (error.status === 404 || error.status === 422) draft(id, undefined);
        throw error;
      });
      // More may have been typed meanwhile, and a cue whose start has moved has a new id.
      const newer = drafts[id] === changes ? undefined : drafts[id];
      delete drafts[id];
      draft(saved.id, newer);
      announce("saved", { from: id, id: saved.id, corrected: saved.corrected });
    }
  });
  queue = saving.catch(() => {});
  return saving;
}

/** Save what an earlier visit to the library `name` left unsaved. */
export function recover(name) {
  storageKey = `cliptell drafts ${name}`;
  try {
    drafts = JSON.parse(localStorage.getItem(storageKey)) ?? {};
  } catch {
    drafts = {};
  }
  return save();
}

addEventListener("beforeunload", (event) => Object.keys(drafts).length && !store() && event.preventDefault());
