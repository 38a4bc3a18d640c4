// A photo's cells, and what a person has said of them. Nothing here changes its arguments.
//
// A cell is {label, score, box}. An answer adds `predicted`, the model's own label, and `review`: "asked" if the page
// chose the cell, "picked" if the person did. Only the former stand for the cells that nobody has seen.

export const NOT_A_CELL = "not a cell";
const SAME_CELL_IOU = 0.5;

export const boxOf = (cell, photo) => cell.box ?? [0, 0, ...photo.size];
export const isAnswered = (cell, photo) => Boolean(cell.review || photo.is_checked);
export const realCells = (photo) => photo.cells.filter((cell) => cell.label !== NOT_A_CELL);

export function countsOf(cells, classes) {
  return Object.fromEntries(classes.map((name) => [name, cells.filter((cell) => cell.label === name).length]));
}

export function answered(cell, label) {
  const predicted = cell.score === null ? null : cell.predicted ?? cell.label;
  return { ...cell, label, predicted, review: cell.review ?? "picked" };
}

/** The position of the cell whose centre is nearest, among those whose box holds the point; −1 if none does. */
export function cellAt(photo, [x, y]) {
  const distances = photo.cells.map((cell) => {
    const [x1, y1, x2, y2] = boxOf(cell, photo);
    return x1 <= x && x <= x2 && y1 <= y && y <= y2 ? Math.hypot(x - (x1 + x2) / 2, y - (y1 + y2) / 2) : Infinity;
  });
  const nearest = Math.min(...distances);
  return nearest < Infinity ? distances.indexOf(nearest) : -1;
}

/** A cell that the model missed. Its box has the usual size of its class, in this photo or else in the others. */
export function missedCell(photo, [x, y], label, photos) {
  const sides = (cells) => cells.map(({ box }) => (box[2] - box[0] + box[3] - box[1]) / 2).sort((a, b) => a - b);
  const alike = photos.filter((other) => other.size[0] === photo.size[0]).flatMap((other) => other.cells);
  const ofClass = (cells) => cells.filter((cell) => cell.label === label);
  const known = [ofClass(photo.cells), ofClass(alike), alike].map(sides).find((found) => found.length);
  const half = (known?.[known.length >> 1] ?? photo.size[0] / 12) / 2;
  const [width, height] = photo.size;
  const box = [Math.max(x - half, 0), Math.max(y - half, 0), Math.min(x + half, width), Math.min(y + half, height)];
  return answered({ score: null, box: box.map(Math.round) }, label);
}

/**
 * Another model's cells for a photo, with the person's answers laid over them. An answer whose class that model lacks
 * waits in `unplaced`, for a model that has it.
 */
export function withEarlierAnswers(found, photo, classes) {
  const earlier = (photo.cells ?? []).filter((cell) => "predicted" in cell || photo.is_checked);
  const answers = [...photo.unplaced ?? [], ...earlier];
  const hasBoxes = found.every((cell) => cell.box);
  const fits = ({ label, box }) => [...classes, NOT_A_CELL].includes(label) && Boolean(box) === hasBoxes;
  const cells = [...found];
  for (const { label, box } of answers.filter(fits)) {
    const overlaps = found.map((cell, at) => cells[at].review ? 0 : box ? overlap(cell.box, box) : 1);
    const best = Math.max(...overlaps, SAME_CELL_IOU);
    const at = overlaps.indexOf(best);
    if (at >= 0) cells[at] = answered(cells[at], label);
    else if (box) cells.push(answered({ score: null, box }, label));
  }
  // It is no longer checked if this model sees a cell that the person has never been shown.
  const is_checked = Boolean(photo.is_checked) && answers.every(fits) && cells.every((cell) => cell.review);
  return { cells, is_checked, unplaced: answers.filter((answer) => !fits(answer)) };
}

function overlap(a, b) {
  const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
  const shared = area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (area(a) + area(b) - shared || 1);
}
