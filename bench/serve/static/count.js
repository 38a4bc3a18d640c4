// One sample's count: its photos, a person's answers with their undo, and the server's summary of them.
// `PhoneCount` keeps it in the browser, and `FolderCount` on the server's disk.

import { answered, isAnswered, missedCell, NOT_A_CELL } from "./cells.js";

const ROUND = 20;
const ROUND_PER_CLASS = 4;

export const hasShares = (summary) => Boolean(summary?.result.marrow || summary?.result.differential);

/** In a word or two, with the class that colours them. */
export function verdictOf({ warning, settled, status }) {
  if (warning) return { text: "Don't rely on it", className: "warning" };
  return settled ? { text: `✓ ${status}`, className: "settled" } : { text: "Not settled", className: "" };
}

/** A cell's place is `{id, at}`: its photo's id, and its position there. */
export class Count {
  model = null;
  sample = { name: "", photos: [], summary: null };
  problems = new Map(); // by what went wrong
  history = [];
  canAddPhotos = false;
  hasPhotos = true; // a slide has only patches around its cells
  onchange = () => {};
  #round = { of: null, places: [] };

  /** Applies `edit` to the sample, keeps the result, and has it summed up again. */
  change(_edit) {
    throw new Error("not implemented");
  }

  /** A blob that the browser can show. */
  picture(_photo) {
    throw new Error("not implemented");
  }

  /** What is under way, in a few words. */
  get activity() {
    return "";
  }

  get isOutOfReach() {
    return this.problems.has("summing");
  }

  hasFailedOn(_photo) {
    return false;
  }

  get photos() {
    return this.sample.photos.filter((photo) => !photo.dropped);
  }

  /** Those in which the present model has found the cells. */
  get examined() {
    return this.photos.filter((photo) => photo.cells && photo.model === this.model?.digest);
  }

  /** Those whose cells count. */
  get originals() {
    return this.examined.filter((photo) => !this.originalOf(photo));
  }

  originalOf(photo) {
    const name = this.sample.summary?.result.copies?.[photo.name];
    return name && this.photos.find((other) => other.name === name);
  }

  /** What a person rejects on a slide may well be a cell. */
  nameOf(label) {
    return label === NOT_A_CELL && !this.hasPhotos ? "not a mitosis" : label;
  }

  photo(id) {
    return this.sample.photos.find((photo) => photo.id === id);
  }

  cell({ id, at }) {
    return this.photo(id).cells[at];
  }

  /** Changes with everything that the summary depends on. */
  get state() {
    const photos = this.photos.map((photo) => [photo.id, photo.model, photo.refused, photo.is_checked, photo.cells]);
    return JSON.stringify([this.model?.digest, photos]);
  }

  /** Null unless it is of the count as it now stands. */
  get summary() {
    return this.sample.summary?.state === this.state ? this.sample.summary : null;
  }

  /** The last summary may stay for the moment that a new one takes, but not through an outage. */
  get shownSummary() {
    if (!this.photos.length) return null;
    return this.isOutOfReach ? this.summary : this.sample.summary;
  }

  get verdict() {
    if (!this.photos.length) return { text: "", className: "" };
    const summary = this.summary;
    return summary ? verdictOf(summary) : { text: this.isOutOfReach ? "No server" : "Adding up…", className: "" };
  }

  report(kind, message) {
    if (message) this.problems.set(kind, message);
    else this.problems.delete(kind);
    this.onchange();
  }

  /** A function that makes the server's answer on these photos into the summary of the count as it stands now. */
  awaitingSummary(photos) {
    const state = this.state, ids = photos.map((photo) => photo.id);
    const of = JSON.stringify([this.model.digest, ids]);
    return ({ review_order, ...summary }) => {
      return { ...summary, state, of, order: review_order.map(([photo, at]) => ({ id: ids[photo], at })) };
    };
  }

  isWaiting = (place) => !isAnswered(this.cell(place), this.photo(place.id));

  /** Every cell that counts: the least certain first, and last those that a person has answered for. */
  get places() {
    const ranked = this.originals.flatMap((photo) =>
      photo.cells.map((cell, at) => ({ id: photo.id, at, rank: isAnswered(cell, photo) ? 2 : cell.score }))
    );
    return ranked.sort((a, b) => a.rank - b.rank).map(({ id, at }) => ({ id, at }));
  }

  /** The cells to review now: those that matter most, and a few of each class. They stay until all are answered. */
  get round() {
    const summary = this.sample.summary, ids = new Set(this.originals.map((photo) => photo.id));
    if (!summary || JSON.parse(summary.of)[0] !== this.model?.digest) return [];
    const stillThere = (places) => places.filter((place) => ids.has(place.id));
    if (this.#round.of !== summary.of || !stillThere(this.#round.places).some(this.isWaiting)) {
      const order = (hasShares(summary) ? stillThere(summary.order) : this.places).filter(this.isWaiting);
      const ofClass = (name) => order.filter((place) => this.cell(place).label === name).slice(0, ROUND_PER_CLASS);
      const places = new Set([...order.slice(0, ROUND), ...this.model.classes.flatMap(ofClass)]);
      this.#round = { of: summary.of, places: [...places] };
    }
    return stillThere(this.#round.places);
  }

  /** `wereAsked` if the page chose these cells. A person tends to choose the wrong ones, which would bias the result. */
  answer(places, label, wereAsked) {
    const cells = {}, round = this.round;
    const cellsOf = (id) => cells[id] ??= [...this.photo(id).cells];
    const now = ({ id, at }) => (cells[id] ?? this.photo(id).cells)[at];
    const markAsked = ({ id, at }) => cellsOf(id)[at] = { ...now({ id, at }), review: "asked" };
    for (const { id, at } of places) cellsOf(id)[at] = answered(now({ id, at }), label);
    if (wereAsked) places.forEach(markAsked);
    // Cells that the person chose from the round join the fair sample once the page's own order has passed them.
    for (const name of this.model.classes) {
      const called = round.filter((place) => (now(place).predicted ?? now(place).label) === name);
      const isDone = called.every((place) => isAnswered(now(place), this.photo(place.id)));
      const passed = isDone ? called.length : called.findLastIndex((place) => now(place).review === "asked") + 1;
      called.slice(0, passed).filter((place) => now(place).review === "picked").forEach(markAsked);
    }
    this.edit(Object.entries(cells).map(([id, cells]) => ({ id, cells })), places[0]);
  }

  addCell(photo, point, label) {
    this.edit([{ id: photo.id, cells: [...photo.cells, missedCell(photo, point, label, this.examined)] }]);
  }

  /** Each patch is a photo's id with the fields that change. `place` is the cell to go back to on undo. */
  edit(patches, place) {
    const before = patches.map((patch) => {
      const photo = this.photo(patch.id);
      return Object.fromEntries(Object.keys(patch).map((field) => [field, photo[field]]));
    });
    this.history.push({ before, place, round: this.#round });
    this.#patch(patches);
  }

  undo() {
    const last = this.history.pop();
    if (!last) return null;
    this.#round = last.round;
    this.#patch(last.before);
    return last.place;
  }

  #patch(patches) {
    this.change((sample) => {
      for (const patch of patches) Object.assign(sample.photos.find(({ id }) => id === patch.id) ?? {}, patch);
    });
  }
}
