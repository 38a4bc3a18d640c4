// Starts the page of `review`. The address ends in the number of the sample that is open.

import { byId } from "./dom.js";
import { FolderCount } from "./folder_count.js";
import { showAlerts, startPage } from "./page.js";
import { showSampleList } from "./sample_list.js";
import { call, persistent, takeToken } from "./server.js";

const page = startPage("review");
const unsaved = new Map(); // by number: counts that were left while still saving
let folder, current;

async function openAddress() {
  takeToken();
  if (current && !current.count.isSaved) unsaved.set(current.number, current.count);
  current = null;
  page.show(null);
  byId("samples").hidden = true;
  if (!folder || !location.hash) folder = await call("samples");
  const samples = folder.samples.length, number = samples === 1 ? 1 : Number(location.hash.slice(1));
  if (!folder.samples[number - 1]) {
    const names = [...unsaved.values()].filter((count) => !count.isSaved).map((count) => count.sample.name);
    showAlerts(null, names.map((name) => `The last answers on ${name} are not saved yet.`));
    showSampleList(folder);
    byId("samples").hidden = false;
    return;
  }
  const count = unsaved.get(number) ?? new FolderCount(folder, number - 1, await call(`samples/${number - 1}`));
  unsaved.delete(number);
  current = { number, count };
  byId("other-samples").hidden = samples === 1;
  Object.assign(byId("next-sample"), { href: `#${number + 1}`, hidden: number === samples });
  page.show(count);
  page.open("review");
}

const follow = persistent(openAddress, (error) => error && showAlerts(null, [error.message]));
addEventListener("hashchange", () => current && location.hash.includes("token=") ? renewToken() : follow());
addEventListener("beforeunload", (event) => {
  if ([current?.count, ...unsaved.values()].some((count) => count && !count.isSaved)) event.preventDefault();
});
follow();

/** The link of a restarted server, opened over answers that wait for it. */
function renewToken() {
  takeToken();
  history.replaceState(null, "", `#${current.number}`);
}
