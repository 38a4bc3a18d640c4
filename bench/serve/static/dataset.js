// The phone's count as a dataset, laid out like the corrections that `review` saves. It needs no server.

import { realCells } from "./cells.js";
import { fileStem, NO_RESULT, RESEARCH_ONLY } from "./result.js";

const IMAGE_ENDING = /\.(jpe?g|png|bmp|tiff?|webp|hei[cf]|avif|gif)$/i;
const SLACK = 2e-6; // so that rounding puts no box over the photo's edge

/** A text or a blob for each path. */
export async function datasetFiles(count) {
  const { model, sample } = count, originals = new Set(count.originals);
  const hasBoxes = count.originals.every((photo) => photo.cells.every((cell) => cell.box));
  const photos = count.photos.map((photo, at) => {
    const stem = `${fileStem(sample)}_${at + 1}`, ending = photo.name.match(IMAGE_ENDING)?.[0].toLowerCase() ?? ".jpg";
    const isCounted = originals.has(photo) && (hasBoxes || realCells(photo).length > 0);
    return { ...photo, stem, isCounted, file: `${isCounted ? "images" : "not counted"}/${stem}${ending}` };
  });
  const labelled = photos.filter((photo) => photo.isCounted);
  const reviews = labelled.map((photo) => [photo.file, sample.name.trim(), howFarReviewed(photo)]);
  const files = {
    ...hasBoxes ? boxFiles(labelled, model?.classes ?? []) : classFiles(labelled),
    "reviewed.csv": csv(["file", "patient", "reviewed"], reviews),
    "count.json": JSON.stringify(record(count, photos), null, 1),
  };
  for (const photo of photos) if (!photo.refused) files[photo.file] = await count.file(photo);
  return files;
}

function howFarReviewed({ cells, is_checked }) {
  const answers = cells.filter((cell) => cell.review);
  if (is_checked || answers.some((cell) => !cell.box)) return "yes";
  return answers.length ? "partly" : "no";
}

function classFiles(photos) {
  return { "labels.csv": csv(["file", "label"], photos.map((photo) => [photo.file, photo.cells[0].label])) };
}

function boxFiles(photos, classes) {
  const files = { "data.yaml": `train: images\nnames: ${JSON.stringify(classes)}\n` }, confirmed = [];
  for (const photo of photos) {
    files[`labels/${photo.stem}.txt`] = realCells(photo).map((cell) => yoloRow(cell, photo.size, classes)).join("");
    const answers = photo.is_checked ? [] : photo.cells.filter((cell) => cell.review);
    confirmed.push(...answers.map((cell) => [photo.file, cell.label, ...cell.box]));
  }
  if (confirmed.length) files["confirmed.csv"] = csv(["file", "class", "x1", "y1", "x2", "y2"], confirmed);
  return files;
}

function yoloRow({ label, box: [x1, y1, x2, y2] }, [width, height], classes) {
  const sides = [(x2 - x1) / width - SLACK, (y2 - y1) / height - SLACK];
  const values = [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, ...sides];
  return `${classes.indexOf(label)} ${values.map((value) => value.toFixed(6)).join(" ")}\n`;
}

/** The result, and the model's own answer beside each correction. */
function record({ model, sample, summary }, photos) {
  return {
    format: 1,
    note: summary ? RESEARCH_ONLY : `${NO_RESULT} ${RESEARCH_ONLY}`,
    sample: sample.name,
    model,
    summary: summary && { ...summary, state: undefined, of: undefined, order: undefined },
    photos: photos.map(({ name, file, isCounted, refused, size, is_checked, cells, unplaced }) => {
      return { name, file, counted: isCounted, refused, size, is_checked, cells, unplaced };
    }),
  };
}

/** Text that starts like a formula is marked, so that no spreadsheet runs it. */
function csv(header, rows) {
  const quoted = (text) => `"${text.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const line = (row) => row.map((cell) => typeof cell === "string" ? quoted(cell) : cell).join(",");
  return [header, ...rows].map((row) => `${line(row)}\n`).join("");
}
