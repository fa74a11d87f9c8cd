// Moves into the archive what cliptell once kept in the browser: the videos of a service without
// an archive, with their captions and corrections, and unsaved edits. Each is deleted here only once it is there.

import { byId, recall, remember, showError } from "./dom.js";
import * as edits from "./edits.js";
import { baseName, counted, sentence } from "./formats.js";
import { check, session } from "./library.js";
import { call } from "./service.js";
import * as uploads from "./uploads.js";

const STORES = ["videos", "cues", "files"];
const DRAFTS = "cliptell drafts local";

const settled = (request, event = "success") =>
  new Promise((resolve, reject) => {
    request.addEventListener(event, () => resolve(request.result));
    request.onerror = request.onabort = () => reject(request.error);
  });

/** The old page's unsaved edits of this archive become drafts. It did not note what they replace. */
export function adoptDrafts() {
  const key = `cliptell drafts ${session.archive.id}`;
  const adopt = ([id, { text, start, end }]) => edits.adopt(id, { caption: text, start, end });
  if (Object.entries(recall("localStorage", key) ?? {}).every(adopt)) remember("localStorage", key, null);
}

export async function offerMove() {
  const opening = indexedDB.open("cliptell", 1);
  opening.onupgradeneeded = () => opening.transaction.abort(); // There is none, and none is made.
  const database = await settled(opening).catch(() => null);
  if (!database) return;
  const read = (name) => settled(database.transaction(name).objectStore(name).getAll());
  const write = (change) => {
    const transaction = database.transaction(STORES, "readwrite");
    change((name) => transaction.objectStore(name));
    return settled(transaction, "complete");
  };

  async function moveOne(video, cues, file) {
    if (!video.row && cues.length) {
      const drafts = recall("localStorage", DRAFTS) ?? {};
      const segments = cues.map((cue) => {
        const { start, end, text, confidence, corrected } = { ...cue, ...drafts[cue.id] };
        return { start, end, text, confidence, corrected: Boolean(corrected || drafts[cue.id]) };
      });
      const { duration, frame_rate, warnings } = video;
      video.row = (await call("POST", "v1/imports", { json: { file: video.file, duration, frame_rate, warnings, segments } })).video;
      await write((store) => store("videos").put(video));
    }
    const folder = video.file.slice(0, -baseName(video.file).length - 1);
    if (file && !(await uploads.add(file, { folder, video: video.row ?? "" }))) return 0;
    await write((store) => {
      for (const name of ["videos", "files"]) store(name).delete(video.id);
      for (const cue of cues) store("cues").delete(cue.id);
    });
    return 1;
  }

  async function move() {
    byId("move").hidden = true;
    const [videos, cues, files] = await Promise.all(STORES.map(read));
    if (!videos.length) return;
    say(`Moving ${counted(videos.length, "video")} from this browser into ${session.archive.path}…`);
    const fileOf = (video) => files.find(({ id }) => id === video.id)?.file;
    let moved = 0;
    for (const video of videos.sort((a, b) => a.added - b.added)) {
      const own = cues.filter((cue) => cue.video === video.id);
      moved += await moveOne(video, own, fileOf(video)).catch((error) => showError(`${video.file}: ${sentence(error.message)}`) ?? 0);
    }
    const [left, fileless] = [videos.length - moved, videos.filter((video) => !fileOf(video)).length];
    if (!left) remember("localStorage", DRAFTS, null);
    say(
      `Moved ${counted(moved, "video")} from this browser into ${session.archive.path}.` +
        (fileless ? ` The browser had only the captions of ${fileless}: drop those files here to play them again.` : "") +
        (left ? ` ${counted(left, "video")} could not be moved; reload to try again.` : ""),
    );
    await check();
  }

  const count = (await read("videos")).length;
  if (!count) return;
  // The lock keeps two tabs from both moving a video. A browser offers it on loopback and over TLS.
  const moveOnce = () => (navigator.locks ? navigator.locks.request("cliptell move", move) : move());
  if (session.archive.personal) return moveOnce();
  // Others may see this archive, and these videos were private.
  say(`This browser holds ${counted(count, "video")} from an earlier cliptell. They can be moved into ${session.archive.path}.`);
  Object.assign(byId("move"), { hidden: false, onclick: moveOnce });
}

function say(text) {
  byId("upgrade").hidden = false;
  byId("upgrade-text").textContent = text;
}
