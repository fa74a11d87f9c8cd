// The library that the page shows: the service's archive (archive.js), or else the videos that
// were dropped on this browser (local.js). Both modules export the same functions:
//
//   find(query, signal)   {total, moments}, for the parameters of GET /v1/moments
//   folders()             the folders to filter by
//   video(id)             {id, file, duration, warnings, cues, speech}, and what player.js needs
//   correct(id, changes)  saves a cue's {text, start, end}, and resolves to its {id, corrected}
//   add(file, folder, report, signal)                captions a file, and resolves to its video's id
//   exportMoments(moments, format, report, signal)   downloads them, in one of `exportFormats`

export let library;

// The parts of the page tell each other of changes:
//   video     the video {id} has come, gone, or gained cues
//   cue       this cue was edited
//   saved     the library has the edit of the cue {from}, which is now {id, corrected}
//   opened    the panel shows the cue {video, id}, or is closed (null)
//   accepted, searched, selection
const changes = new EventTarget();

export const announce = (name, detail) => changes.dispatchEvent(new CustomEvent(name, { detail }));
export const on = (name, listener) => changes.addEventListener(name, (event) => listener(event.detail));

export async function openLibrary(hasArchive) {
  library = await import(hasArchive ? "./archive.js" : "./local.js");
  await library.load?.();
}
