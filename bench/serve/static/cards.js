// Whole photos, with their cells drawn on them.

import { askAbout } from "./cell_dialog.js";
import { cellAt, countsOf, realCells } from "./cells.js";
import { byId, counted, element, showChildren } from "./dom.js";
import { swatch, wholePhoto } from "./pictures.js";

export function showPhotos(count) {
  const photos = count.canAddPhotos ? [...count.sample.photos].reverse() : count.sample.photos;
  showCards(byId("cards"), count, photos);
}

export function showCards(parent, count, photos) {
  const originals = new Set(count.originals);
  showChildren(
    parent,
    photos.map((photo) => {
      const isCounted = originals.has(photo), state = stateOf(count, photo, isCounted);
      return { look: [photo.id, state, photo.cells], build: () => card(count, photo, isCounted, state) };
    }),
  );
}

export function stateOf(count, photo, isCounted) {
  if (photo.dropped) return "dropped";
  if (photo.refused) return `not counted. ${photo.refused.replace("The upload: ", "It ")}`;
  if (count.originalOf(photo)) return `a copy of ${count.originalOf(photo).name}, which counts in its place`;
  if (isCounted) {
    const cells = photo.cells[0]?.box === null ? photo.cells[0].label : counted(realCells(photo).length, "cell");
    const unplaced = photo.unplaced?.length
      ? `; ${counted(photo.unplaced.length, "answer")} set aside, being of another model's classes`
      : "";
    return `${cells}${photo.is_checked ? ", checked" : ""}${unplaced}`;
  }
  if (count.hasFailedOn(photo)) return "not counted yet, as sending it failed; it will be tried again";
  return photo.cells ? "waiting for the server's new model; your answers are kept" : "waiting to be counted";
}

function card(count, photo, isCounted, state) {
  const { id } = photo, buttons = element("p", { className: "row" });
  const toggle = (field, text) => {
    const onclick = () => count.edit([{ id, [field]: !photo[field] }]);
    buttons.append(element("button", { className: field, onclick }, text));
  };
  if (isCounted) toggle("is_checked", photo.is_checked ? "Not checked after all" : "All right, and none missed");
  if (count.canAddPhotos) toggle("dropped", photo.dropped ? "Put back" : "Drop");
  const caption = element("p", { className: "state" }, element("b", {}, photo.name), `: ${state}`);
  return element(
    "div",
    { className: "card" },
    caption,
    ...isCounted ? [tappable(count, photo), legendOf(count, photo)] : [],
    buttons,
  );
}

function legendOf({ model }, photo) {
  const present = Object.entries(countsOf(photo.cells, model.classes)).filter(([, number]) => number);
  return element("p", { className: "quiet" }, ...present.map((entry) => swatch(model, entry)));
}

function tappable(count, photo) {
  const svg = wholePhoto(count, photo, photo.cells);
  svg.onclick = (event) => {
    const { x, y } = new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());
    if (x < 0 || y < 0 || x > photo.size[0] || y > photo.size[1]) return;
    askAbout(count, { id: photo.id, at: cellAt(photo, [x, y]), point: [x, y] });
  };
  return svg;
}
