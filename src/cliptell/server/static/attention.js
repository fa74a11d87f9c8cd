// Which frames each word of a cue looked at, and how far it leaned on video or on syntax.

import { arrowKeys, byId, element, markCurrent } from "./dom.js";
import { clock, percent } from "./formats.js";
import * as player from "./player.js";

const wordGroup = byId("words");
const frameGroup = byId("frames");
let shown = { words: [], frames: [] };

const bar = () => element("span", { className: "bar" });

/** Show the words and frames of a cue as the model wrote it. */
export function explain(cue) {
  // A short span repeats frames. Each is shown once, with the weight of all its copies.
  const times = [...new Set(cue.frames.map((frame) => frame.time))];
  const weightAt = (word, time) =>
    word.frames.reduce((sum, weight, i) => sum + (cue.frames[i].time === time ? weight : 0), 0);
  shown = {
    frames: times.map((time) => cue.frames.find((frame) => frame.time === time)),
    words: cue.words.map((word) => ({ ...word, frames: times.map((t) => weightAt(word, t)) })),
  };
  wordGroup.replaceChildren(...shown.words.map(wordButton));
  frameGroup.replaceChildren(...shown.frames.map(frameButton));
  frameGroup.style.setProperty("--shape", cue.aspect ?? 1);
  markCurrent(frameGroup, 0);
  if (shown.words.length) {
    const syntax = shown.words.map((word) => word.syntax ?? 1);
    chooseWord(syntax.indexOf(Math.min(...syntax)));
  } else {
    byId("leaning").textContent = cue.blank
      ? "This span is blank, so the model was not asked."
      : "This model does not say which frames led to which word.";
  }
}

function wordButton(word, index) {
  const button = element("button", { type: "button", className: "word" }, word.text);
  if (word.syntax !== null) {
    button.append(bar());
    button.style.setProperty("--share", 1 - word.syntax);
  }
  button.onclick = () => chooseWord(index);
  return button;
}

function frameButton({ time, picture }, index) {
  return element(
    "button",
    { type: "button", className: "frame", onclick: () => chooseFrame(index) },
    picture && element("img", { src: picture, alt: "" }),
    shown.words.length ? bar() : null,
    element("span", { className: "frame-label" }, clock(time), " ", element("b")),
  );
}

function chooseWord(index) {
  const { text, frames, syntax } = shown.words[index];
  const most = Math.max(...frames) || 1;
  markCurrent(wordGroup, index);
  [...frameGroup.children].forEach((button, i) => {
    button.style.setProperty("--share", frames[i] / most);
    button.querySelector("b").textContent = percent(frames[i]);
  });
  if (syntax === null) {
    byId("leaning").textContent = `The frames that “${text}” looked at`;
    return;
  }
  byId("leaning").replaceChildren(
    `“${text}” leaned `,
    element("span", { className: "swatch" }, `${percent(1 - syntax)} on video`),
    " and ",
    element("span", { className: "swatch syntax" }, `${percent(syntax)} on syntax`),
  );
}

function chooseFrame(index) {
  markCurrent(frameGroup, index);
  player.pause();
  player.seek(shown.frames[index].time);
}

arrowKeys(wordGroup, chooseWord);
arrowKeys(frameGroup, chooseFrame);
