// A folder's samples, each with its result as it now stands.

import { verdictOf } from "./count.js";
import { byId, counted, element } from "./dom.js";
import { fileName, save, SHARE_HEADINGS, shareColumns } from "./result.js";
import { spreadsheet } from "./spreadsheet.js";

export function showSampleList({ folder, corrections, samples }) {
  const unsettled = samples.filter((sample) => !sample.settled).length;
  byId("folder-name").textContent = `${folder}: ${counted(samples.length, "sample")}, ${unsettled} not settled`;
  byId("saved-in").textContent = `Corrections are saved in ${corrections}.`;
  document.title = folder;
  const items = samples.map(item);
  byId("sample-list").replaceChildren(...items);
  byId("find").oninput = () => {
    const wanted = byId("find").value.trim().toLowerCase();
    samples.forEach(({ name }, at) => items[at].hidden = !name.toLowerCase().includes(wanted));
  };
  byId("find").oninput();
  byId("save-all").onclick = async () => save(await spreadsheet(sheetsOf(samples)), fileName({ name: folder }, "xlsx"));
}

function item(sample, at) {
  const { name, headline, result } = sample, { text, className } = verdictOf(sample);
  const reviewed = result.reviewed ? ` · ${counted(result.reviewed, "cell")} reviewed` : "";
  const parts = [
    element("b", {}, name),
    element("span", {}, headline),
    element("span", { className }, text + reviewed),
  ];
  return element("li", {}, element("a", { href: `#${at + 1}` }, ...parts));
}

function sheetsOf(samples) {
  const results = samples.map(({ name, warning, headline, status, reasons, result }) => {
    return [name, warning, headline, status, reasons, result.reviewed];
  });
  const shares = samples.flatMap(({ name, rows }) => rows.map((row) => [name, ...shareColumns(row)]));
  return {
    Results: [["Sample", "Warning", "Result", "Status", "Reasons", "Cells reviewed"], ...results],
    Classes: [["Sample", ...SHARE_HEADINGS], ...shares],
  };
}
