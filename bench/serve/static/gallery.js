// The cells by class, as a haematology analyser shows them: first those that matter most to the call.

import { showCards } from "./cards.js";
import { askAbout, askAboutNext } from "./cell_dialog.js";
import { NOT_A_CELL } from "./cells.js";
import { byId, element, percent, percentRange, setText, showChildren } from "./dom.js";
import { closeUp, colourStyle } from "./pictures.js";

const REACH = 1.4;
const GLIMPSE = 8; // of a class that has none in the round
const MORE_AT_A_TIME = 60;

export function showGallery(count) {
  const round = count.round, next = round.find(count.isWaiting), summary = count.sample.summary;
  // A photo must not push the cells away while a person is going through them.
  const mayShowPhoto = byId("whole-photo").hasChildNodes() || round.every(count.isWaiting);
  const photo = summary?.wants_photos && mayShowPhoto && count.originals.find((photo) => !photo.is_checked);
  setText(byId("review-advice"), adviceFor(count, next, photo));
  showCards(byId("whole-photo"), count, photo ? [photo] : []);
  byId("one-by-one").hidden = !next;
  byId("one-by-one").onclick = () => askAboutNext(count);
  const byClass = cellsByClass(count, round);
  showChildren(
    byId("gallery"),
    [...byClass.keys()].map((label) => ({
      look: [count.sample.name, count.sample.started, label],
      build: () => emptySection(count, label),
    })),
  );
  [...byClass].forEach(([label, cells], at) => fillSection(byId("gallery").children[at], count, label, cells));
}

function adviceFor(count, next, photo) {
  if (!count.originals.length) return "Cells appear here once a photo has been counted.";
  if (photo) return "Missed cells matter most now. Go over this photo: tap what is wrong or missing, then confirm it.";
  if (!next) {
    return !count.summary ? "Waiting for the server to choose the next cells." : "No cell is left to ask about.";
  }
  if (count.summary?.settled) return "Nothing speaks against the result, so further review is optional.";
  return "These cells matter most. Tap any that is wrong, and confirm the rest.";
}

/** For each label that has cells: those of the round, and the others. A differential's classes come first. */
function cellsByClass(count, round) {
  const white = Object.keys(count.sample.summary?.result.differential ?? {});
  const labels = [...white, ...count.model?.classes ?? [], NOT_A_CELL];
  const byClass = new Map(labels.map((label) => [label, { now: [], others: [] }]));
  const inRound = new Set(round.map(({ id, at }) => `${id} ${at}`));
  for (const place of round) byClass.get(count.cell(place).label).now.push(place);
  for (const place of count.places) {
    if (!inRound.has(`${place.id} ${place.at}`)) byClass.get(count.cell(place).label).others.push(place);
  }
  return new Map([...byClass].filter(([, { now, others }]) => now.length + others.length));
}

function emptySection(count, label) {
  const heading = element("h3", { style: colourStyle(count.model, label) }, `${count.nameOf(label)} `, element("span"));
  return element(
    "section",
    { othersShown: 0 },
    heading,
    element("div", { className: "tiles now" }),
    element("button", { className: "confirm" }),
    element("div", { className: "tiles others" }),
    element("button", { className: "more quiet" }),
  );
}

function fillSection(section, count, label, { now, others }) {
  const shown = Math.max(section.othersShown, now.length ? 0 : GLIMPSE);
  const waiting = now.filter(count.isWaiting), hidden = others.length - shown;
  const [confirm, more] = section.querySelectorAll(".confirm, .more");
  const row = count.shownSummary?.rows.find(({ name }) => name === label);
  const share = row?.interval ? ` · ${percent(row.share)} (${percentRange(row.interval)})` : "";
  setText(section.querySelector("h3 span"), (now.length + others.length).toLocaleString("en") + share);
  confirm.hidden = !waiting.length;
  confirm.textContent = waiting.length === 1 ? "Confirm it" : `Confirm these ${waiting.length}`;
  confirm.onclick = () => count.answer(waiting, label, true);
  more.hidden = hidden <= 0;
  more.textContent = `Show ${Math.min(hidden, MORE_AT_A_TIME)} more`;
  more.onclick = () => {
    section.othersShown = shown + MORE_AT_A_TIME;
    showGallery(count);
  };
  const item = (place) => ({
    look: [place.id, place.at, count.cell(place).box, count.isWaiting(place)],
    build: () => tile(count, place, label),
  });
  showChildren(section.querySelector(".now"), now.map(item));
  showChildren(section.querySelector(".others"), others.slice(0, shown).map(item));
}

function tile(count, place, label) {
  const photo = count.photo(place.id), isWaiting = count.isWaiting(place);
  const properties = {
    className: isWaiting ? "tile" : "tile answered",
    ariaLabel: `${count.nameOf(label)} in ${photo.name}${isWaiting ? "" : ", reviewed"}`,
    onclick: () => askAbout(count, place),
  };
  return element("button", properties, closeUp(count, photo, count.cell(place), REACH));
}
