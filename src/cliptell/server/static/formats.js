// Times as people read them, and cues as files. Files are made here rather than by the service,
// so that corrections can still be saved after it has stopped. A test holds them to writers.py.

const pad = (number, width = 2) => String(Math.floor(number)).padStart(width, "0");

export const percent = (share) => `${Math.round(share * 100)}%`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;

/** Whether a video or a cue of this many seconds is a still image, which lasts one frame. */
export const isPhoto = (seconds) => seconds !== null && seconds < 0.045;

export const baseName = (path) => path.split(/[/\\]/).pop();

/** 1:02.5, or 1:01:02.5 past an hour. */
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`;
  return `${head}:${pad((tenths % 600) / 10)}.${tenths % 10}`;
}

/** As `clock`, but to the millisecond: 1:02.537. */
export function exactClock(seconds) {
  const ms = Math.round(seconds * 1000);
  return clock(Math.floor(ms / 1000)).slice(0, -1) + pad(ms % 1000, 3).replace(/0{1,2}$/, "");
}

/** The seconds in "83", "1:23", "0:01:23.5" or "1,5"; NaN for anything else. */
export function parseTime(text) {
  const time = text.normalize("NFKC").trim().replace(",", ".").replace(/\s*s$/, "");
  if (!/^(\d+(:[0-5]?\d){0,2}(\.\d*)?|\.\d+)$/.test(time)) return NaN;
  return Math.round(1000 * time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0)) / 1000;
}

function timestamp(seconds, separator) {
  const ms = Math.round(seconds * 1000);
  const whole = [ms / 3600000, (ms / 60000) % 60, (ms / 1000) % 60].map((part) => pad(part));
  return whole.join(":") + separator + pad(ms % 1000, 3);
}

function timing({ start, end }, separator) {
  // A still image lasts no time, and players drop a cue that does not.
  return `${timestamp(start, separator)} --> ${timestamp(end > start ? end : start + 1, separator)}`;
}

export const oneLine = (text) => text.replace(/[\s\p{Cc}]+/gu, " ").trim();

const vttText = (text) =>
  oneLine(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// SRT has no escapes, so tags, overrides and arrows become look-alikes that do nothing.
const srtText = (text) =>
  oneLine(text)
    .replace(/<(?=[/_\p{L}\p{N}])/gu, "\uff1c")
    .replaceAll("{\\", "\uff5b\\")
    .replaceAll("-->", "\u2192");

const spoken = (cues) => cues.filter((cue) => oneLine(cue.text)).sort((a, b) => a.start - b.start);

const blocks = (cues, separator, escape) =>
  spoken(cues).map((cue, i) => `${i + 1}\n${timing(cue, separator)}\n${escape(cue.text)}\n\n`);

export const editable = ({ text, start, end }) => ({ text, start, end });
export const differs = (a, b) => Object.keys(editable(a)).some((name) => a[name] !== b[name]);

export const FORMATS = {
  vtt: { suffix: ".vtt", write: (cues) => ["WEBVTT\n\n", ...blocks(cues, ".", vttText)] },
  srt: { suffix: ".srt", write: (cues) => blocks(cues, ",", srtText) },
  annotations: {
    suffix: ".annotations.jsonl",
    write: (cues, file) =>
      spoken(cues)
        // The name given to a blank span is nothing for a model to learn, unless someone wants it.
        .filter((cue) => !cue.blank || cue.corrected)
        .map(({ start, end, text }) => `${JSON.stringify({ file, start, end, caption: oneLine(text) })}\n`),
  },
};
