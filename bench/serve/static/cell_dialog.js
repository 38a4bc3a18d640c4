// One cell, large, with a button and a key for each class.

import { missedCell, NOT_A_CELL } from "./cells.js";
import { byId, element, setText } from "./dom.js";
import { closeUp, colourStyle } from "./pictures.js";

const REACH = 2.5;

const dialog = byId("cell");
let shown = null; // the count, and the cell's place

byId("close").onclick = () => dialog.close();
byId("cell-undo").onclick = undo;
dialog.onkeydown = (event) => {
  if (event.key.toLowerCase() === "z") undo();
  else if (/^\d$/.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    dialog.querySelector(`[data-key="${event.key}"]`)?.click();
  }
};

/** Goes through the round, cell after cell. */
export function askAboutNext(count) {
  const next = count.round.find(count.isWaiting);
  if (next) askAbout(count, { ...next, isAsked: true });
  else dialog.close();
}

/** A place with a `point` was tapped in a photo, and its `at` is −1 for a missed cell. */
export function askAbout(count, place) {
  const photo = count.photo(place.id), isMissed = place.at < 0, { classes } = count.model;
  const cell = isMissed ? missedCell(photo, place.point, null, count.examined) : count.cell(place);
  shown = { count, place, model: photo.model };
  const choices = (isMissed ? classes : [...classes, NOT_A_CELL]).map((label, at) => {
    const key = label === NOT_A_CELL ? "0" : at < 9 ? String(at + 1) : "";
    const properties = { className: label === cell.label ? "primary" : "", style: colourStyle(count.model, label) };
    const button = element("button", { ...properties, onclick: () => choose(label) }, `${count.nameOf(label)} `);
    if (key) button.append(element("kbd", { ariaHidden: "true" }, button.dataset.key = key));
    return button;
  });
  byId("choices").replaceChildren(...choices);
  byId("close-up").replaceChildren(closeUp(count, photo, cell, REACH));
  byId("question").textContent = isMissed ? "A missed cell. Which class?" : "Confirm or correct:";
  byId("cell-place").textContent = `${opinionOf(cell)} In ${photo.name}.`;
  byId("another").hidden = isMissed || !place.point || !cell.box;
  byId("another").onclick = () => askAbout(count, { ...place, at: -1 });
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector(".primary") ?? byId("close")).focus({ preventScroll: true }); // so that Enter confirms
  updateDialog();
}

/** Keeps its status up to date, and closes it if its cell is gone. */
export function updateDialog() {
  if (!dialog.open) return;
  const { count, place, model } = shown;
  const photo = count.originals.find(({ id }) => id === place.id);
  if (!photo || photo.model !== model || place.at >= photo.cells.length) return dialog.close();
  const { text, className } = count.verdict;
  setText(byId("cell-status"), text, className);
  byId("cell-undo").hidden = !count.history.at(-1)?.place;
}

function opinionOf(cell) {
  if (cell.score === null) return "The model did not find it.";
  return `The model says ${cell.predicted ?? cell.label}, at ${cell.score.toFixed(2)}.`;
}

function choose(label) {
  const { count, place } = shown;
  if (place.at < 0) count.addCell(count.photo(place.id), place.point, label);
  else count.answer([place], label, place.isAsked);
  if (place.isAsked) askAboutNext(count);
  else dialog.close();
}

function undo() {
  const { count } = shown;
  if (count.history.at(-1)?.place) askAbout(count, count.undo());
}
