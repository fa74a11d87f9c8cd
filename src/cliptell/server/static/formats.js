// Times, sizes and names as people read and write them.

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

export const oneLine = (text) => text.replace(/[\s\p{Cc}]+/gu, " ").trim();

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

/** The day of an ISO 8601 time, where it was recorded. */
export const day = (time) => new Date(time.slice(0, 10)).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });
