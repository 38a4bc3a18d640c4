// The result: a page to print, and a spreadsheet.

import { stateOf } from "./cards.js";
import { countsOf, isAnswered } from "./cells.js";
import { byId, counted, element, percent, percentRange } from "./dom.js";
import { spreadsheet } from "./spreadsheet.js";

export const RESEARCH_ONLY = "This is research software, not a diagnosis.";
export const NO_RESULT = "No result: the server has not added up the count as it now stands.";

const rounded = (share) => share === null || share === undefined ? null : Number((100 * share).toFixed(2));

/** The day, where the user is, on which the count began. */
function dateOf(sample) {
  const date = new Date(sample.started ?? Date.now());
  return new Date(date.getTime() - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 10);
}

/** One that every system takes for a file or folder, and that no tool takes for a hidden one. */
function safeName(text) {
  const plain = text.normalize().replace(/[^\p{L}\p{M}\p{N}_ -]+/gu, "-").replace(/^[- ]+|[- ]+$/g, "");
  return [...plain].slice(0, 50).join("");
}

export const fileStem = (sample) => `${safeName(sample.name) || "unnamed"}_${dateOf(sample)}`;
export const fileName = (sample, ending) => `${fileStem(sample)}.${ending}`;

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** With no summary, the counts alone. */
function rowsOf(count) {
  const counts = countsOf(count.originals.flatMap((photo) => photo.cells), count.model?.classes ?? []);
  return count.summary?.rows ?? Object.entries(counts).map(([name, count]) => ({ name, count }));
}

function factsOf(count) {
  const { model, summary, originals, photos } = count;
  const answers = originals.flatMap((photo) => photo.cells.filter((cell) => isAnswered(cell, photo)));
  const changed = answers.filter((cell) => cell.review && cell.label !== cell.predicted).length;
  const checked = originals.filter((photo) => photo.is_checked).length;
  const facts = {
    "Date": dateOf(count.sample),
    "Photos": count.hasPhotos && `${originals.length} of ${photos.length} counted, ${checked} checked whole`,
    "Reviewed": `${counted(answers.length, "cell")}, of which ${changed} corrected or added`,
    "Method": summary?.method,
    "Model": model && `${model.name} (${model.digest.slice(0, 8)}). ${model.learnt_from}`,
  };
  return Object.entries(facts).filter(([, text]) => text);
}

export function showResult(count) {
  const rows = rowsOf(count), columns = rows.some((row) => row.interval) ? 5 : 2;
  const line = (tag, texts) => element("tr", {}, ...texts.slice(0, columns).map((text) => element(tag, {}, text)));
  byId("shares").replaceChildren(
    line("th", ["Class", "Cells", "Share", "95% interval", "As counted"]),
    ...rows.map(({ name, count, share, interval, raw_share }) => {
      return line("td", [name, count.toLocaleString("en"), percent(share), percentRange(interval), percent(raw_share)]);
    }),
  );
  byId("facts").replaceChildren(
    ...factsOf(count).flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]),
  );
  byId("print").onclick = () => print();
  byId("spreadsheet").onclick = async () => save(await spreadsheet(sheetsOf(count)), fileName(count.sample, "xlsx"));
}

export const SHARE_HEADINGS = ["Class", "Cells", "Share (%)", "Low (%)", "High (%)", "As counted (%)"];

export function shareColumns({ name, count, share, interval, raw_share }) {
  return [name, count, ...[share, interval?.[0], interval?.[1], raw_share].map(rounded)];
}

function sheetsOf(count) {
  const { summary } = count, classes = count.model?.classes ?? [], originals = new Set(count.originals);
  const result = [
    ...summary?.warning ? [["Warning", summary.warning]] : [],
    ["Sample", count.sample.name],
    ["Result", summary?.headline ?? NO_RESULT],
    ["Status", summary?.status ?? "Not settled", summary?.reasons],
    ...factsOf(count),
    ["Note", RESEARCH_ONLY],
    [],
    SHARE_HEADINGS,
    ...rowsOf(count).map(shareColumns),
  ];
  const photos = count.photos.map((photo) => {
    const isCounted = originals.has(photo), counts = isCounted ? countsOf(photo.cells, classes) : {};
    return [photo.name, stateOf(count, photo, isCounted), ...classes.map((name) => counts[name])];
  });
  return { Result: result, Photos: [["Photo", "State", ...classes], ...photos] };
}
